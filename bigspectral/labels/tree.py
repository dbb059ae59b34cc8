"""Builds the tree over the leaves: divisions below the clusters, and merges above them."""

from dataclasses import dataclass

import numpy as np

from bigspectral.labels.bridges import Bridges
from bigspectral.labels.dendrogram import link
from bigspectral.labels.division import LEAST_GROUPS, Division
from bigspectral.labels.evidence import Chance, Evidence, Insides, weigh
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.leaves import Leaves
from bigspectral.numerics.groups import find_root, largest_per_key
from bigspectral.numerics.kernels import njit

# Only a graph like a star takes more steps of division, shedding one leaf at each.
_MOST_STEPS = 300


@dataclass(frozen=True)
class Tree:
    """A linkage matrix in SciPy's format, and the evidence for some of its counts."""

    linkage: np.ndarray
    evidence: dict[int, Evidence]


def build_tree(
    leaves: Leaves,
    bridges: Bridges,
    is_joined: np.ndarray,
    chance: Chance,
    rng: np.random.Generator,
) -> Tree:
    """`is_joined` says which strays take no cluster of their own at any count but the finest."""
    groups, clusters = leaves.graph, leaves.clusters
    strays, solids = leaves.of_groups[bridges.strays], leaves.of_groups[bridges.solids]
    # Only a rounding of the embedding gives clusters that are in several parts.
    parts = groups.graph.components(clusters)
    is_last = np.isin(parts, parts[strays[is_joined, 0]])
    parts = np.unique(parts + is_last * len(parts), return_inverse=True)[1]
    division = Division(groups, parts, len(np.unique(parts[is_last])), chance, rng)
    # Each cluster's splits are those of its largest part.
    largest = parts[largest_per_key(clusters, division.sizes[parts])]
    insides = Insides(*(values[largest] for values in division.insides()))
    below, evidence = _divide(division)
    above, coarser = _merge(groups, clusters, clusters[strays[:, 0]], insides, chance)
    joins = [
        _stars(division.labels),
        strays[is_joined],
        below,
        _stars(clusters),
        strays,
        above,
        solids,
    ]
    return Tree(linkage_of(np.concatenate(joins), len(clusters)), coarser | evidence)


def _stars(labels: np.ndarray) -> np.ndarray:
    """Pairs that join each leaf to the first with its label."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(labels)), firsts[places]])


def _divide(division: Division) -> tuple[np.ndarray, dict[int, Evidence]]:
    """Pairs of leaves that undo the divisions, last first, and the evidence along the way."""
    pairs = [np.empty((0, 2), int)]
    evidence: dict[int, Evidence] = {}
    n_leaves, first = len(division.labels), division.state.trial.first
    for _ in range(_MOST_STEPS):
        is_weighed = not evidence or division.count <= n_leaves / LEAST_GROUPS
        if is_weighed:
            evidence[division.count] = division.evidence()
        divided = division.divide(division.stride if is_weighed else n_leaves)
        if not len(divided):
            break
        new = first[division.n_clusters - len(divided) : division.n_clusters]
        pairs.append(np.column_stack([first[divided], new]))
    return np.concatenate(pairs)[::-1], evidence


def _merge(
    groups: GroupGraph, clusters: np.ndarray, strays: np.ndarray, insides: Insides, chance: Chance
) -> tuple[np.ndarray, dict[int, Evidence]]:
    """Pairs of leaves that merge the clusters by average linkage, and the evidence on the way."""
    between = groups.merged(clusters)
    tree, n = link(between.graph), between.graph.n_nodes
    sizes = tree.sizes[tree.children]
    splits = tree.links * sizes.sum(axis=1) / sizes.prod(axis=1)
    weakest, typical = np.append(insides.weakest, splits), np.append(insides.typical, splits)
    evidence, count = {}, n - len(np.unique(strays))
    while count > max(1, tree.n_roots - len(strays) - 1):
        branches, labels = np.unique(tree.branches(count + len(strays)), return_inverse=True)
        counted = np.delete(np.arange(len(branches)), labels[strays])
        here = between.insides(labels, weakest[branches], typical[branches])
        evidence[count] = weigh(between.borders(labels, len(branches)), here, counted, chance)
        count -= 1 + count // 8
    first_leaves = np.unique(clusters, return_index=True)[1]
    return first_leaves[tree.pairs()], evidence


@njit(nogil=True, cache=True)
def _join_in_turn(pairs: np.ndarray, parents: np.ndarray, linkage: np.ndarray) -> None:
    n = made = len(linkage) + 1
    for pair in range(len(pairs)):
        first, second = find_root(parents, pairs[pair, 0]), find_root(parents, pairs[pair, 1])
        if first != second:
            for side, child in enumerate((min(first, second), max(first, second))):
                parents[child], linkage[made - n, side] = made, child
                linkage[made - n, 3] += 1 if child < n else linkage[child - n, 3]
            made += 1


def linkage_of(pairs: np.ndarray, n: int) -> np.ndarray:
    """The tree that joins the pairs in turn. Its height at k clusters is log(n / k)."""
    linkage = np.zeros((n - 1, 4))
    _join_in_turn(pairs.astype(np.int32), np.arange(2 * n, dtype=np.int32), linkage)
    linkage[:, 2] = np.log(n / np.arange(n - 1, 0, -1))
    return linkage
