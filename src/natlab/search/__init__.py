"""Searches: from model scores to token sequences."""
