"""The result of a fit: summaries, prediction, and saved files."""
