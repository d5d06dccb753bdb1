"""Brownian motion along a phylogeny. Its tips are the levels, and its inner nodes are hidden."""

import math
from collections import Counter
from typing import Any

import numpy as np

from poolwise.model.structures.structure import Structure, from_descent
from poolwise.runtime.errors import InputError

_SHORTEST = 1e-8  # of a branch, against the tree's depth; a precision cannot be infinite


def tree(text: str) -> Structure:
    """From Newick text. The root is at zero, and the deepest tip has a variance of 1."""
    names: dict[int, str] = {}
    parents: list[int] = []
    lengths, depths = [], []
    waiting = [(node, -1, 0.0) for node in _root(text).descendants]
    for node, parent, depth in waiting:  # it grows as the tree is walked
        length = _length(node)
        if node.descendants and not length:  # such a node is its parent
            waiting += [(child, parent, depth) for child in node.descendants]
            continue
        waiting += [(child, len(parents), depth + length) for child in node.descendants]
        if not node.descendants:
            names[len(parents)] = node.unquoted_name
        parents.append(parent)
        lengths.append(length)
        depths.append(depth + length)
    if not all(names.values()) or not max(depths, default=0):
        raise InputError("The tree needs branches that have a length, and a name on every tip.")
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"The tree has more than one tip named {repeated[0]!r}.")
    order = np.array([*names, *(at for at in range(len(parents)) if at not in names)])
    place, variances = np.append(np.argsort(order), -1), np.array(lengths)[order] / max(depths)
    above = place[np.array(parents)[order, None]]
    return from_descent(tuple(names.values()), above, 1.0, variances.clip(_SHORTEST))


def _root(text: str) -> Any:
    import newick

    if text.lstrip().upper().startswith("#NEXUS"):
        raise InputError("The tree is NEXUS text. Save it as Newick, as ape's write.tree does.")
    if "(" not in text:
        raise InputError(
            f"A tree is Newick text, such as '(a:1,b:1);', and this is {text[:60]!r}. If that "
            "names a file, pass its text: Path(name).read_text()."
        )
    try:
        trees = [own for own in newick.loads(text.strip(), strip_comments=True) if own.descendants]
    except (ValueError, RecursionError) as error:
        raise InputError(f"The tree cannot be read as Newick text: {error}.") from None
    if len(trees) != 1:
        raise InputError(f"The Newick text must hold one tree, and it holds {len(trees)}.")
    return trees[0]


def _length(node: Any) -> float:
    try:
        length = math.nan if node._length is None else node.length
    except ValueError:
        length = math.nan
    if not 0 <= length < math.inf:
        where = f"to {node.unquoted_name!r}" if node.name else "to an inner node"
        raise InputError(f"In the tree, the branch {where} needs a length of zero or more.")
    return float(length)
