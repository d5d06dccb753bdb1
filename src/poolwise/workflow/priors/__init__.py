"""What the priors do to a posterior, and what the data do to the default priors."""
