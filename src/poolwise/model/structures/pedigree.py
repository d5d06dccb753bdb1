"""The additive relationships of a pedigree, with inbreeding (Henderson 1976; Colleau 2002)."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.model.structures.structure import Structure, from_descent
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing


def pedigree(ids: tuple[str, ...], parents: Ints) -> Structure:
    """`parents` is (animal, 2): places among the ids, or -1 if unknown. Any order will do."""
    generation = _generations(ids, parents)
    if np.unique(parents[:, 0]).size > np.unique(parents[:, 1]).size:
        parents = parents[:, ::-1]  # the work is for each first parent, so let those be the sires
    order = np.lexsort((parents[:, 0], generation))
    place = np.append(np.argsort(order), -1)
    parents, generation = np.ascontiguousarray(place[parents[order]]), generation[order]
    inbreeding, variances, column = np.zeros((3, len(ids)))
    _find_variances(parents, np.searchsorted(generation, generation), inbreeding, variances, column)
    return from_descent(tuple(ids[at] for at in order), parents, 0.5, variances.clip(1e-9))


def _generations(ids: tuple[str, ...], parents: Ints) -> Ints:
    known = {child: [x for x in own if x >= 0] for child, own in enumerate(parents.tolist())}
    generation = [0] * len(ids)
    try:
        for child in TopologicalSorter(known).static_order():
            generation[child] = max((generation[x] + 1 for x in known[child]), default=0)
    except CycleError as error:
        line = [ids[at] for at in error.args[1]]
        raise InputError(
            f"In the pedigree, {line[0]!r} is its own ancestor, by way of {listing(line[1:])}."
        ) from None
    return np.array(generation, np.intp)


@step
def _relate(parents: Ints, variances: Floats, animal: int, column: Floats) -> None:
    """column = one animal's relationships with the first few: up to its ancestors, and down."""
    for i in range(column.size):
        column[i] = i == animal
    for i in range(animal, -1, -1):
        for side in range(2 if column[i] else 0):
            if parents[i, side] >= 0:
                column[parents[i, side]] += 0.5 * column[i]
        column[i] *= variances[i]
    for i in range(column.size):
        for side in range(2):
            if parents[i, side] >= 0:
                column[i] += 0.5 * column[parents[i, side]]


@kernel
def _find_variances(
    parents: Ints, older: Ints, inbreeding: Floats, variances: Floats, column: Floats
) -> None:
    """Each animal's inbreeding, and its variance given its parents. `older` ones come before it."""
    related = (-1, -1)
    for i in range(len(parents)):
        sire, dam = parents[i, 0], parents[i, 1]
        if sire >= 0 and dam >= 0:
            if related != (sire, older[i]):
                related = (sire, older[i])
                _relate(parents, variances, sire, column[: older[i]])
            inbreeding[i] = 0.5 * column[dam]
        variances[i] = 1.0
        for side in range(2):
            if parents[i, side] >= 0:
                variances[i] -= 0.25 * (1 + inbreeding[parents[i, side]])
