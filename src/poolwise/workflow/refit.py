"""A fit's model, made again."""

from poolwise.formula import build_model
from poolwise.model.model import Model
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import InputError


def model_of(fit: Fit) -> Model:
    """The arrays that were fitted, which say what a centred prior applies to."""
    given = fit.settings
    if given.formula is None:
        raise InputError("This needs a model made from a formula, not from a simulator.")
    options = {"family": given.family, "link": given.link, "sigma": given.sigma}
    return build_model(given.formula, fit.data, **options).model
