"""Models in other tools' formats, for use without natlab."""
