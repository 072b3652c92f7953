"""The sweep, its feature cache and its results table."""
