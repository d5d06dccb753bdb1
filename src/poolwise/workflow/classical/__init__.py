"""Regressions with no prior, fitted to every group at once: the two extremes of pooling."""
