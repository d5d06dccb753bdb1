"""Polynomials in several variables, with terms in order of degree."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, combinations_with_replacement

import numpy as np

from poolwise.runtime.arrays import Floats, Ints

MOST_TERMS = 130  # of a polynomial of high degree that is fitted to one group's simulations
SIMULATIONS_PER_TERM = 20
_STEP = 1e-3  # variables have sds near 1


def term_count(variables: int, degree: int) -> int:
    """How many terms there are up to a degree, the constant included."""
    return math.comb(variables + degree, degree) if degree >= 0 else 0


def monomials(x: Floats, degree: int) -> Floats:
    """Every term up to `degree` at the points `x` (variable, ...), as (term, ...)."""
    variables = len(x)
    terms = np.empty((term_count(variables, degree), *x.shape[1:]))
    terms[0] = 1
    end = 1
    for lower in range(degree):
        previous = end
        for first in range(variables):
            # The terms that hold no variable before `first` come last in their degree.
            count = math.comb(variables - first + lower - 1, lower)
            np.multiply(terms[previous - count : previous], x[first], out=terms[end : end + count])
            end += count
    return terms


@dataclass(frozen=True)
class Derivatives:
    """The derivative of term j in variable a is `power[a, j]` times term `lowered[a, j]`."""

    power: Floats
    lowered: Ints


@functools.cache
def derivatives(variables: int, degree: int) -> Derivatives:
    """How to differentiate the terms of `monomials`."""
    sizes = (combinations_with_replacement(range(variables), size) for size in range(degree + 1))
    terms = list(chain.from_iterable(sizes))
    position = {term: index for index, term in enumerate(terms)}
    power = np.zeros((variables, len(terms)))
    lowered = np.zeros((variables, len(terms)), np.intp)
    for index, term in enumerate(terms):
        for place, variable in enumerate(term):
            power[variable, index] += 1
            lowered[variable, index] = position[term[:place] + term[place + 1 :]]
    return Derivatives(power, lowered)


def differences(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """For a function that gives (term, point): (term, variable, point), and last the Laplacian."""
    steps, here = _STEP * np.eye(len(x))[:, :, None], function(x)
    result = np.zeros((len(here), len(x) + 1, x.shape[1]))
    for variable, step in enumerate(steps):
        rise, fall = function(x + step) - here, here - function(x - step)
        result[:, variable] = (rise + fall) / (2 * _STEP)
        result[:, -1] += (rise - fall) / _STEP**2
    return result
