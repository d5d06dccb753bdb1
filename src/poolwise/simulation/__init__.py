"""The likelihood-free engine: approximate Bayesian computation."""
