"""Compare non-autoregressive with autoregressive translation."""
