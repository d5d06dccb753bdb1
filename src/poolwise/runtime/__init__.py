"""Errors, seeds, threads, files and progress."""
