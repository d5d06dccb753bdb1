"""Moving beta along a line while an *active* set of its entries follows.

Under the surrogate and the normal priors, the log posterior of beta is a quadratic with precision
P. A line that moves other entries by b, and the active ones A by -inverse(P_AA) P_A b, keeps those
as far from their conditional mean as they were. So along it they are integrated out.

With k active entries, finding a line, joining and leaving each cost k^2.
"""

import math

from poolwise.jit.compile import elementwise, step
from poolwise.jit.structs import part
from poolwise.mcmc.kernels.state import NONE, Active, Sampler, Shrinkage
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign, clear, dot
from poolwise.runtime.arrays import Floats

# Rows of `Shrinkage.vectors`. The last three are in the order of the members.
SLOPES, DIRECTION, PRODUCT, COLUMN, WHITE, FOLLOW = range(6)
VECTORS = 6


@elementwise
def current(s: Sampler, h: Shrinkage, j: int) -> float:
    """An entry of beta, with its change."""
    return float(s.chain.coefficients[j] + h.active.change[j])


@step
def own_precision(s: Sampler, j: int) -> float:
    """The surrogate's part of P_jj."""
    total = 0.0
    for k in range(len(s.grams)):
        total += s.work.scales[k] * s.grams[k].dense[j, j]
    return total


@step
def _follow(h: Shrinkage, slope: float, curvature: float) -> tuple[float, float]:
    """From a line's slope and curvature with the members held, to those with them following."""
    active, size = h.active, h.active.size[0]
    white, follow = part(h.vectors[WHITE], 0, size), part(h.vectors[FOLLOW], 0, size)
    places = part(h.counting, 0, size)
    clear(white)
    add_rows(white, 1.0, h.vectors[COLUMN], active.root, places, 0)
    clear(follow)
    add_dots(follow, -1.0, white, active.root, places, 0)
    curvature -= dot(white, white)
    return slope + dot(follow, active.pulls), curvature if curvature > 0 else 0.0


@step
def _load_entry(s: Sampler, h: Shrinkage, j: int) -> tuple[float, float]:
    """Put P_Aj in the column. Returns the slope and curvature in entry j, less any horseshoe's."""
    active, members = h.active, part(h.active.members, 0, h.active.size[0])
    column = part(h.vectors[COLUMN], 0, members.size)
    clear(column)
    slope, curvature = h.vectors[SLOPES, j], own_precision(s, j)
    for k in range(len(s.grams)):
        row, scale = s.grams[k].dense[j], s.work.scales[k]
        slope -= scale * dot(active.change, row)
        for i in range(members.size):
            column[i] += scale * row[members[i]]
    for k in range(len(h.ties)):
        pull = s.chain.prior_precisions[k] * h.ties[k, j]
        if pull:
            slope -= pull * active.misses[k]
            curvature += pull * h.ties[k, j]
            for i in range(members.size):
                column[i] += pull * h.ties[k, members[i]]
    return slope, curvature


@step
def aim_at_entry(s: Sampler, h: Shrinkage, j: int) -> tuple[float, float]:
    """The slope and curvature along the line that moves entry j, which is no member, by one."""
    slope, curvature = _load_entry(s, h, j)
    return _follow(h, slope, curvature)


@step
def aim(s: Sampler, h: Shrinkage) -> tuple[float, float]:
    """The same for the line of `DIRECTION`, which is zero for the members."""
    active, direction, product = h.active, h.vectors[DIRECTION], h.vectors[PRODUCT]
    clear(product)
    for k in range(len(s.grams)):
        add_rows(product, s.work.scales[k], direction, s.grams[k].dense, h.counting, 0)
    slope = dot(direction, h.vectors[SLOPES]) - dot(product, active.change)
    for k in range(len(h.ties)):
        pull = s.chain.prior_precisions[k] * dot(direction, h.ties[k])
        slope -= pull * active.misses[k]
        add(product, pull, h.ties[k])
    for i in range(active.size[0]):
        h.vectors[COLUMN, i] = product[active.members[i]]
    return _follow(h, slope, dot(direction, product))


@step
def shift_entry(h: Shrinkage, j: int, amount: float) -> None:
    """Move one entry of beta."""
    h.active.change[j] += amount
    for k in range(len(h.ties)):
        h.active.misses[k] += amount * h.ties[k, j]


@step
def shift_members(s: Sampler, h: Shrinkage, amount: float, slope: float, curvature: float) -> float:
    """Have them follow the last line this far.

    Returns the rise in the surrogate and in the priors on beta that are not horseshoes.
    """
    active, follow = h.active, h.vectors[FOLLOW]
    total = amount * (slope - 0.5 * curvature * amount)
    members = part(active.members, 0, active.size[0])
    for i in range(members.size):
        j, shift = members[i], amount * follow[i]
        halfway = current(s, h, j) + 0.5 * shift
        total += active.precisions[i] * shift * halfway
        active.change[j] += shift
    for k in range(len(h.ties)):
        along, weights = 0.0, h.ties[k]
        for i in range(members.size):
            along += follow[i] * weights[members[i]]
        active.misses[k] += amount * along
    return total


@step
def join(s: Sampler, h: Shrinkage, j: int, slope: float, curvature: float, prior: float) -> None:
    """Make a member of the entry last aimed at, whose horseshoe gives it the precision `prior`."""
    active, size = h.active, h.active.size[0]
    follow, pivot = part(h.vectors[FOLLOW], 0, size), math.sqrt(curvature + prior)
    if not pivot > 0:  # flat in this direction, so it has no conditional mean
        return
    clear(part(active.root[size], 0, size))
    for i in range(size):
        active.root[i, size] = follow[i] / pivot
    active.root[size, size] = 1 / pivot
    active.pulls[size] = slope - dot(follow, active.pulls) - prior * current(s, h, j)
    active.members[size], active.places[j], active.precisions[size] = j, size, prior
    active.size[0] += 1


@step
def leave(h: Shrinkage, j: int) -> None:
    """Reflect the root so that only its last column bears on this member, and drop both."""
    active, place, last = h.active, h.active.places[j], h.active.size[0] - 1
    if place == NONE:
        return
    normal = part(h.vectors[WHITE], 0, last + 1)
    assign(normal, 1.0, active.root[place])
    normal[last] += math.copysign(math.sqrt(dot(normal, normal)), normal[last])
    factor = -2 / dot(normal, normal)
    assign(part(active.root[place], 0, last + 1), 1.0, active.root[last])
    for i in range(last):
        add(part(active.root[i], 0, last), factor * dot(normal, active.root[i]), normal)
    active.members[place], active.pulls[place] = active.members[last], active.pulls[last]
    active.precisions[place] = active.precisions[last]
    active.places[active.members[place]] = place
    active.places[j], active.size[0] = NONE, last


@step
def _copy(into: Floats, source: Floats, size: int) -> None:
    assign(part(into, 0, size), 1.0, source)


@step
def copy_active(into: Active, source: Active) -> None:
    """To undo a refused move, or to keep an accepted one."""
    for i in range(into.size[0]):
        into.places[into.members[i]] = NONE
    size = into.size[0] = source.size[0]
    for i in range(size):
        into.members[i], into.places[source.members[i]] = source.members[i], i
        _copy(into.root[i], source.root[i], size)
    _copy(into.pulls, source.pulls, size)
    _copy(into.precisions, source.precisions, size)
    assign(into.change, 1.0, source.change)
    assign(into.misses, 1.0, source.misses)
