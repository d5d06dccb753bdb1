"""Models as plain arrays, with their families and priors."""
