"""Calling compiled scalar functions, which Python cannot call directly."""

import functools

import numba
import numpy as np


@functools.cache
def _loop(function):
    @numba.njit(error_model="numpy")
    def loop(arguments, results):
        for i in range(results.size):
            if len(arguments) == 1:
                results[i] = function(arguments[0][i])
            else:
                results[i] = function(arguments[0][i], arguments[1][i])

    return loop


def applied(function, *arguments):
    """The function of one or two numbers, at each entry of the arrays."""
    results = np.empty(len(arguments[0]))
    _loop(function)(tuple(np.array(values, float) for values in arguments), results)
    return results
