"""Polynomials in several variables, with terms in order of degree."""

import functools
import math
from dataclasses import dataclass
from itertools import chain, combinations_with_replacement

import numpy as np

from poolwise.runtime.arrays import Floats, Ints

MOST_TERMS = 130  # of a polynomial of high degree that is fitted to one group's simulations
SIMULATIONS_PER_TERM = 20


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


def _positions(variables: int, degree: int) -> dict[tuple[int, ...], int]:
    """Where each term is among the `monomials`, by the variables that it multiplies."""
    terms = (combinations_with_replacement(range(variables), size) for size in range(degree + 1))
    return {term: index for index, term in enumerate(chain.from_iterable(terms))}


def as_products(coefficients: Floats, variables: int, degree: int) -> Floats:
    """For each row, the A that makes its polynomial m' A m, where m has only half the degree.

    For an odd degree, the m on the left stops one degree short.
    """
    position, low = _positions(variables, degree), degree // 2
    shape = term_count(variables, low), term_count(variables, degree - low)
    left = [position[term[: len(term) // 2]] for term in position]
    right = [position[term[len(term) // 2 :]] for term in position]
    matrices = np.zeros((len(coefficients), *shape))
    matrices[:, left, right] = coefficients
    return matrices


@functools.cache
def derivatives(variables: int, degree: int) -> Derivatives:
    """How to differentiate the terms of `monomials`."""
    position = _positions(variables, degree)
    terms = list(position)
    power = np.zeros((variables, len(terms)))
    lowered = np.zeros((variables, len(terms)), np.intp)
    for index, term in enumerate(terms):
        for place, variable in enumerate(term):
            power[variable, index] += 1
            lowered[variable, index] = position[term[:place] + term[place + 1 :]]
    return Derivatives(power, lowered)


def differentiation(variables: int, degree: int) -> Floats:
    """For each variable, the matrix that takes a row of coefficients to its derivative's."""
    table = derivatives(variables, degree)
    return np.asarray(table.power[:, :, None] * np.eye(table.power.shape[1])[table.lowered])
