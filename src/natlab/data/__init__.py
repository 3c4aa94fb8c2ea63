"""Text and token data: reading, filtering, tokenising, BPE and shards."""
