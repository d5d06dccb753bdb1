"""Judging draws, on plain arrays."""
