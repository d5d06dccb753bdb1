"""Draws for the rows of a table, a span at a time."""
