"""Bayesian regression on grouped data: a formula in, a converged posterior out."""

import lazy_loader

# Names load on first use, so that `poolwise --help` needs neither pandas nor Numba.
# They are listed once, in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"
