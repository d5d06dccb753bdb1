"""Small side tables over the levels a to h, and their covariance matrices by dense algebra."""

import numpy as np
import pandas as pd

LEVELS = list("abcdefgh")
# e is the child of siblings, and h of a parent and its child. The rows are out of order.
PEDIGREE = pd.DataFrame(
    [list(row) for row in ["hec", "a..", "gf.", "b..", "cab", "dab", "ecd", "fe."]],
    columns=["id", "sire", "dam"],
).replace(".", None)
TREE = "(((a:1,b:1):2,(c:2,d:0.5):1):1,(e:3,(f:1,g:1):0):1,h:4);"
# A triangle with a tail, a separate pair, an area without rows, and h as an island.
BORDERS = pd.DataFrame([list(pair) for pair in ["ab", "bc", "ca", "cd", "dz", "ze", "fg", "gf"]])


def _frame(values, levels):
    return pd.DataFrame(values, levels, levels)


def relationships():
    """By the tabular method."""
    found, parents = _frame(0.0, LEVELS), PEDIGREE.set_index("id")
    for place, own in enumerate(LEVELS):
        known = parents.loc[own].dropna().tolist()
        for older in LEVELS[:place]:
            found.loc[own, older] = found.loc[older, own] = found.loc[older, known].sum() / 2
        found.loc[own, own] = 1 + (found.loc[*known] / 2 if len(known) == 2 else 0)
    return found


def shared_history():
    """The length of the branches above both tips, over the deepest tip's."""
    branches = {"abcd": 1, "ab": 2, "cd": 1, "efg": 1} | dict(
        zip(LEVELS, [1, 1, 2, 0.5, 3, 1, 1, 4], strict=True)
    )
    below = np.array([[tip in tips for tip in LEVELS] for tips in branches])
    return _frame(below.T * list(branches.values()) @ below / 4, LEVELS)


def scaled_icar():
    """Each part's generalised inverse, over the geometric mean of its variances."""
    levels = [*LEVELS, "z"]
    touching, found = _frame(0.0, levels), _frame(np.eye(9), levels)
    for first, second in BORDERS.to_numpy():
        touching.loc[first, second] = touching.loc[second, first] = 1
    for part in list("abcdez"), list("fg"):
        own = touching.loc[part, part].to_numpy()
        inverse = np.linalg.pinv(np.diag(own.sum(axis=0)) - own, 1e-10)
        found.loc[part, part] = inverse / np.exp(np.log(inverse.diagonal()).mean())
    return found
