"""What users call: fitting, and the analysis around a fit."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["priors"])
