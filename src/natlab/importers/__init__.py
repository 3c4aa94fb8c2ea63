"""Models from other tools, as natlab's model folders."""
