"""The pieces that methods build their networks from."""
