"""Models as plain arrays, with their families and priors."""

import lazy_loader

# `poolwise.priors` is looked up here, before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["priors"])
