from .data import datasets as datasets
from .model import priors as priors
from .runtime.errors import InputError as InputError

__version__: str
