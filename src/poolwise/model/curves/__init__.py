"""The named curves, by the function that a formula calls. R's self-starting ones are among them."""

from poolwise.model.curves import compartment, errors, growth, saturation

CURVES = growth.CURVES | saturation.CURVES | compartment.CURVES | errors.CURVES
