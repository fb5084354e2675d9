"""The team patterns, one to a file. Each uses only the public API."""
