"""Hot tensor functions, free of model state."""
