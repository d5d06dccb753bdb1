"""A model arranged for the kernels: its layout, blocks and surrogate."""
