"""The compiled part of the sampler. Nothing here allocates, and no index is checked."""
