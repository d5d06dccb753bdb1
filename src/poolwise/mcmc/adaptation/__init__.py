"""Finding the posterior, and tuning the sampler to it."""
