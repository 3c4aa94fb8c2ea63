"""One training loop and one decoding driver, for every method."""
