"""The results table, and everything that only reads it: summaries, plots and the report."""
