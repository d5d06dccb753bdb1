"""The exact engine: a collapsed sampler for every family."""
