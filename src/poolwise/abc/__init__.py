"""Approximate Bayesian computation: posteriors for models that can only be simulated."""

import lazy_loader

# Names load on first use, so that an exact fit or a plot pays for no engine.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
