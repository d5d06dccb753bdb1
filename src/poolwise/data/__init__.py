"""Tables: files, frames and the bundled data sets."""

import lazy_loader

# `poolwise.datasets` is looked up here, before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["datasets"])
