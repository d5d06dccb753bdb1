"""Opening a saved fit, whichever engine made it."""

import os
from typing import Any

from poolwise.posterior.fit import Fit
from poolwise.posterior.storage import loading
from poolwise.runtime.errors import check_callable


def load(path: str | os.PathLike[str], *, simulator: Any = None) -> Fit:
    """Read a saved fit. No code in the file is run; a fit's simulator must be passed again."""
    from poolwise.abc.predictors import register  # not needed until a file is opened

    if simulator is not None:
        check_callable("simulator", simulator)
    register()
    return loading.load(path, simulator=simulator)
