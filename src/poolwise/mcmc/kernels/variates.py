"""Normal and gamma variates from a generator's uniform ones.

Numba's own normals take three times as long as these, and its gammas a second to compile.
"""

import math

import numpy as np

from poolwise.jit.compile import elementwise, step
from poolwise.jit.structs import onward
from poolwise.jit.vectormath import log, to_bits
from poolwise.runtime.arrays import Floats

# SplitMix64 (Steele, Lea and Flood 2014). Unlike calls to the generator, its steps vectorise.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@elementwise
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> 30)) * _MIXERS[0]
    bits = (bits ^ (bits >> 27)) * _MIXERS[1]
    return bits ^ (bits >> 31)


@elementwise
def _normal_pair(u: float, v: float) -> tuple[float, float]:
    """Box and Muller's transform. The angle is doubled twice from one whose sine is a short sum."""
    radius, x = math.sqrt(-2 * log(1 - u)), (v - 0.5) * (0.5 * math.pi)
    t = x * x
    series = 1 / 362880 - t * (1 / 39916800 - t * (1 / 6227020800 - t * (1 / 1307674368000)))
    sine = x * (1 - t * (1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * series))))
    sine, cosine = 2 * sine * math.sqrt(1 - sine * sine), 1 - 2 * sine * sine
    return radius * (1 - 2 * sine * sine), radius * (2 * sine * cosine)


@step
def draw_normal(rng: np.random.Generator) -> float:
    """One standard normal."""
    return math.sqrt(-2 * math.log(1 - rng.random())) * math.cos(2 * math.pi * rng.random())


@step
def fill_normal(rng: np.random.Generator, vector: Floats) -> None:
    """Independent standard normals."""
    half = vector.size >> 1
    seed = _scramble(np.uint64(to_bits(rng.random())))
    for i in range(2 * half):
        vector[i] = float(np.int64(_scramble(seed + np.uint64(i) * _STRIDE) >> 11)) * 2.0**-53
    second = onward(vector, half)
    for i in range(half):
        vector[i], second[i] = _normal_pair(vector[i], second[i])
    if vector.size & 1:
        second[half] = draw_normal(rng)


@step
def draw_gamma(rng: np.random.Generator, shape: float) -> float:
    """With a scale of one, by Marsaglia and Tsang's method."""
    boost = 1.0 if shape >= 1 else math.exp(math.log(rng.random()) / shape)
    d = (shape if shape >= 1 else shape + 1) - 1 / 3
    while True:
        x = draw_normal(rng)
        v = 1 + x / math.sqrt(9 * d)
        v = v * v * v
        if v > 0 and math.log(rng.random()) < 0.5 * x * x + d - d * v + d * math.log(v):
            return boost * d * v
