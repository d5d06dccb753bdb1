"""Hierarchical ABC: groups are simulated one at a time, and joined through their population."""
