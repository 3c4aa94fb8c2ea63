"""One thin function a rule: files in, files out."""

TYPE_CHECKING = False  # a job that is handed over imports this too, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

# A rule's one parameter: all that affects its output, and nothing else.
Settings = dict[str, "Any"]
