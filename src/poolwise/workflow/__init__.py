"""What users call: fitting, and the analysis around a fit."""

import lazy_loader

# `poolwise.abc` is looked up here, before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["abc"])
