"""`pw.priors`: the distributions, and the defaults that a model would get."""

from poolwise.model import priors as _distributions
from poolwise.model.priors import *  # noqa: F403
from poolwise.workflow.priors.preview import default

__all__ = ["default"]
__all__ += _distributions.__all__
