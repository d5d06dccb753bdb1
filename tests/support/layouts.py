"""The sampler's layout of a formula, under the default priors."""

from poolwise.formula import build_model
from poolwise.mcmc.planning.layout import Layout
from poolwise.model.assignment import assign_priors


def layout_of(formula, data, **options):
    model = build_model(formula, data, **options).model
    return Layout(model, assign_priors(model))
