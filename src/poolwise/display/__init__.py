"""Plots and the HTML report."""

import lazy_loader

# `poolwise.plot` is looked up here, before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["plot"])
