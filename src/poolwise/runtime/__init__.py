"""Errors, compilation, seeds, threads and progress."""
