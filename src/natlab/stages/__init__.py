"""One thin function a rule: files in, files out."""

from typing import Any

# A rule's one parameter: all that affects its output, and nothing else.
Settings = dict[str, Any]
