"""ONNX Runtime, imported so that it reports nothing to its makers.

Otherwise it starts a thread that uploads what it is used for. It reads the switch once, at import,
and a program that calls natlab gets its environment back as it was.
"""

import os

__all__ = ["onnxruntime"]
SWITCH = "ORT_DISABLE_TELEMETRY"

chosen = SWITCH in os.environ
os.environ.setdefault(SWITCH, "1")
try:
    import onnxruntime
finally:
    if not chosen:
        del os.environ[SWITCH]
