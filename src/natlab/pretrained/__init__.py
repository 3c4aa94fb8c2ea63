"""Sequence-to-sequence models from Hugging Face, run by transformers."""
