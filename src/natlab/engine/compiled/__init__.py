"""The CPU's fast route: any method's `start` and `step`, exported once and run by ONNX Runtime."""
