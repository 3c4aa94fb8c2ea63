"""One thin function a rule: files in, files out."""
