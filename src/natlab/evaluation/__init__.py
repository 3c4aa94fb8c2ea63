"""Text in, numbers out. Imports no model code."""
