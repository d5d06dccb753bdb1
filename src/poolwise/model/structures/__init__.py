"""How the levels of a latent depend on each other. Each file makes one kind of `Structure`."""
