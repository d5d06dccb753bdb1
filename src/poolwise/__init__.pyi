from .data import datasets as datasets
from .model import priors as priors
from .posterior.fit import Fit as Fit
from .posterior.saving import load as load
from .runtime.errors import InputError as InputError

__version__: str
