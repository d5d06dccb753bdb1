"""exp and log as plain arithmetic, which LLVM vectorises where it cannot vectorise libm's.

Each is good to a few units in the last place, and keeps NaN and infinity.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from poolwise.jit.compile import elementwise, step
from poolwise.jit.structs import part
from poolwise.runtime.arrays import Floats

_LOG2_HIGH = 6.93147180369123816490e-01
_LOG2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, left in the low bits
_ROUNDER_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXPONENT_BITS, _FRACTION_BITS, _BITS_OF_ONE = 0x7FF << 52, (1 << 52) - 1, 1023 << 52
_LEAST_NORMAL = 2.0**-1022
_MOST_FACTORS = 1008  # below 2 each, so that their product is finite


@intrinsic  # type: ignore[untyped-decorator]
def from_bits(_context: Any, _bits: Any) -> Any:
    """The float64 with the given bits."""
    return types.float64(types.int64), lambda _, b, __, args: b.bitcast(args[0], ir.DoubleType())


@intrinsic  # type: ignore[untyped-decorator]
def to_bits(_context: Any, _value: Any) -> Any:
    """The bits of a float64, as an int64."""
    return types.int64(types.float64), lambda _, b, __, args: b.bitcast(args[0], ir.IntType(64))


@elementwise
def exp(x: float) -> float:
    """e^x = 2^k e^r with |r| <= log(2) / 2. It is 0 below x = -708 and infinite above 709."""
    rounded = x * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG2_HIGH - k * _LOG2_LOW
    series = 1 / 39916800 + r * (1 / 479001600)
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * series))
    r2 = r * r
    series = (1 / 24 + r * (1 / 120)) + r2 * ((1 / 720 + r * (1 / 5040)) + r2 * series)
    series = (1 + r) + r2 * ((1 / 2 + r * (1 / 6)) + r2 * series)
    value: float = series * from_bits((to_bits(rounded) + 1023) << 52)
    value = 0.0 if x < -708.0 else value
    return math.inf if x > 709.0 else value


@elementwise
def log_ratio(s: float) -> float:
    """log((1 + s) / (1 - s)) for |s| <= 3 - 2 sqrt(2), by its series."""
    t = s * s
    t2 = t * t
    series = (2 / 11 + t * (2 / 13)) + t2 * (2 / 15 + t * (2 / 17) + t2 * (2 / 19))
    series = (2 / 3 + t * (2 / 5)) + t2 * ((2 / 7 + t * (2 / 9)) + t2 * series)
    return s * (2 + t * series)


@elementwise
def log(x: float) -> float:
    """log x = k log 2 + log m with m near 1. Subnormal numbers count as zero."""
    bits = to_bits(x)
    biased = (bits - _ROOT_HALF_BITS + _BITS_OF_ONE) & _EXPONENT_BITS
    m = from_bits(bits - biased + _BITS_OF_ONE)
    k = from_bits(((biased >> 52) & 0x7FF) + _ROUNDER_BITS) - (_ROUNDER + 1023)
    value: float = k * _LOG2_HIGH + (k * _LOG2_LOW + log_ratio((m - 1) / (m + 1)))
    value = -math.inf if x < _LEAST_NORMAL else value
    value = math.nan if x < 0 else value
    return value if x < math.inf else x


@elementwise
def log1p_unit(x: float) -> float:
    """log(1 + x) for x from 0 to 1, in fewer steps than `log1p`."""
    high = x > 0.41421356237309503
    s = (x - 1.0 if high else x) / (x + 3.0 if high else x + 2.0)
    return log_ratio(s) + (0.6931471805599453 if high else 0.0)


@elementwise
def log1p(x: float) -> float:
    """log(1 + x), with the rounding of 1 + x made good."""
    whole = 1.0 + x
    lost = (x - (whole - 1.0)) / whole
    return log(whole) + (lost if 0.0 < whole < math.inf else 0.0)


@elementwise
def expm1(x: float) -> float:
    """e^x - 1, by its series near zero."""
    t = x * x
    odd = 1 / 5040 + t * (1 / 362880 + t * (1 / 39916800 + t * (1 / 6227020800)))
    even = 1 / 40320 + t * (1 / 3628800 + t * (1 / 479001600 + t * (1 / 87178291200)))
    odd = 1 / 6 + t * (1 / 120 + t * odd)
    even = 1 / 2 + t * (1 / 24 + t * (1 / 720 + t * even))
    far = exp(x) - 1.0
    return x + t * (even + x * odd) if -0.5 < x < 0.5 else far


@elementwise
def log_near_one(x: float, less_one: float) -> float:
    """log x, given also x - 1 worked out without the rounding of x."""
    lost = (less_one - (x - 1.0)) * (1.0 - less_one)
    return log(x) + (lost if math.fabs(less_one) < 0.25 else 0.0)


@elementwise
def lesser(a: int, b: int) -> int:
    """`min`, which is slow to compile."""
    return a if a < b else b


@step
def _sum_of_few_logs(values: Floats) -> float:
    product, exponents, everything = 1.0, np.uint64(0), 0.0
    for i in range(values.size):
        bits = to_bits(values[i])
        product *= from_bits(bits & _FRACTION_BITS | _BITS_OF_ONE)
        exponents += np.uint64(bits) >> np.uint64(52)
        everything += values[i]
    logarithm = math.log(product) + math.log(2.0) * (float(exponents) - 1023 * values.size)
    return logarithm if everything < math.inf else math.nan


@step
def sum_of_logs(values: Floats) -> float:
    """By one logarithm for many values. NaN unless all are finite; none may be negative."""
    total = 0.0
    for first in range(0, values.size, _MOST_FACTORS):
        total += _sum_of_few_logs(part(values, first, lesser(_MOST_FACTORS, values.size - first)))
    return total
