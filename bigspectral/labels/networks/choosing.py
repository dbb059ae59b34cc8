"""The clusters of a network, whose edges do not come from nearness in any space."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bigspectral.labels import multilevel
from bigspectral.labels.bridges import Bridges
from bigspectral.labels.communities import Levels, settle
from bigspectral.labels.context import CutContext
from bigspectral.labels.dendrogram import EVEN_POWER, link
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.labels.leaf_tree import linkage_of
from bigspectral.labels.networks.community_tree import LEAVES_PER_CLUSTER, CommunityTree, Scores
from bigspectral.labels.rows import path
from bigspectral.labels.small_graph import SmallGraph, contract
from bigspectral.numerics.groups import rank_by_size

# In a network a community's edges leave for this many others, or this share of all that there are.
# In space they reach only the few that it touches.
_MANY_PARTNERS, _MOST_PARTNERS = 12, 0.6
# In a small graph with no more possible partners than this, each touches them all in space too.
_FEW_PARTNERS = 4.5
# Parts that lose less of their weight stand, whatever their modularity. They are sought among so
# many of the first splits.
_CLEAR_LEAK, _FIRST_SPLITS = 0.02, 8
# Finer communities that describe the edges better may give up this share of the modularity.
_SLACK = 0.008
# Coarser ones that give up more must save this much more, which in a tiny network they cannot.
_CLEAR_NATS = 25
# A given count may exceed the communities' by this much, and its borders still be refined.
_REFINED_CLUSTERS = 1000
# Where chance has split the communities, as it does in sparse networks, these resolutions follow.
_RESOLUTIONS = (1.0, 0.7, 0.45)
# The next merge is this many times weaker than the last where the communities form larger ones,
# which must keep the second share of the modularity.
_GAP, _COARSE_MODULARITY = 2.5, 0.3
# So many levels are listed, none within this factor of another.
_MOST_LEVELS, _NEARBY = 8, 1.1


class Communities(NamedTuple):
    """The clusters are `hierarchy`'s at `n_clusters`."""

    hierarchy: Hierarchy
    n_clusters: int
    #: For each other count worth a look, what it saves as a share of the most that any does.
    evidence: dict[int, float]
    #: Per leaf of a stray, the count from which down it shares a cluster; 0 for other leaves.
    joins_at: np.ndarray

    @property
    def is_joined(self) -> np.ndarray:
        return self.joins_at >= self.n_clusters

    @property
    def n_joined(self) -> int:
        return len(np.unique(self.joins_at[self.is_joined]))

    def with_strays_joined(self, count: int) -> Communities | None:
        """The same communities in so few clusters, if joining strays is enough."""
        if count < self.joins_at.min(initial=self.n_clusters, where=self.joins_at > 0):
            return None
        levels = sorted({count, *self.hierarchy.levels} - {self.n_clusters})
        evidence = {k: share for k, share in self.evidence.items() if k != count}
        return Communities(replace(self.hierarchy, levels=levels), count, evidence, self.joins_at)

    def candidates(self, limit: int) -> list[dict[str, Any]]:
        others = sorted((k for k in self.evidence if k <= limit), key=lambda k: -self.evidence[k])
        ranked = [(self.n_clusters, 1.0), *((k, self.evidence[k]) for k in others)]
        return [{"n_clusters": k, "evidence": evidence} for k, evidence in ranked]


def as_network(context: CutContext, n_clusters: int | None) -> Communities | None:
    """The communities; None for a graph that the path of partitions divides better."""
    if context.dimension is not None:
        return None
    if context.is_dense and not (context.degrees.is_ragged and n_clusters is None):
        return None
    levels = Levels.of(context.engine, context.graph, context.degrees.of_rows)
    top = SmallGraph.of(context.engine, levels.graphs[-1], np.maximum(levels.volumes[-1], 1e-100))
    if not _leaks_everywhere(top, multilevel.is_small(context.graph)) and (
        not context.degrees.is_ragged or _has_clear_parts(context, top)
    ):
        return None
    return _choose(context, levels) if n_clusters is None else _divide(context, levels, n_clusters)


def _leaks_everywhere(communities: SmallGraph, is_small: bool) -> bool:
    """Whether each community's cut edges go to many others, as they cannot in a space."""
    leaks = communities.degrees()
    if not (total := leaks.sum()):
        return not is_small
    squares = np.bincount(communities.tails(), np.square(communities.weights / total), len(leaks))
    shares = leaks / total
    partners = shares @ (shares**2 / np.maximum(squares, 1e-300))
    possible = 1 / (shares @ shares) - 1
    is_telling = possible > _FEW_PARTNERS or not is_small
    return is_telling and partners > min(_MANY_PARTNERS, _MOST_PARTNERS * possible)


def _has_clear_parts(context: CutContext, communities: SmallGraph) -> bool:
    """Whether the path finds parts that hardly leak. It is asked only if the linkage does."""
    tree = link(communities, EVEN_POWER)
    splits = (contract(communities, tree.groups(tree.n_roots + k)) for k in range(_FIRST_SPLITS))
    if not any(_is_clear(split, split.masses) for split in splits):
        return False
    grouping, labels = path.choose(context)
    parts = grouping.groups.merged(labels)
    return _is_clear(parts.graph, parts.volumes)


def _is_clear(parts: SmallGraph, volumes: np.ndarray) -> bool:
    """Whether hardly an edge is cut, though no one part has nearly everything."""
    rest = volumes.sum() - volumes.max()
    return bool(parts.weights.sum() < _CLEAR_LEAK * rest and rest > 0.1 * volumes.sum())


def _choose(context: CutContext, levels: Levels) -> Communities:
    """Of the cuts that are nearly the most modular, or coarser, the one that saves most."""
    options: list[tuple[float, CommunityTree, Scores, int]] = []
    for resolution in _RESOLUTIONS:
        depth, levels = len(levels.steps), levels.coarser(resolution) if options else levels
        if options and len(levels.steps) == depth:
            continue
        labels = levels.refined(resolution)
        tree = CommunityTree.of(levels, labels, resolution)
        scores = tree.scores(context.degrees.edges_per_row)
        count = tree.n_leaves - (peak := int(scores.nats.argmax()))
        is_short = tree.n_leaves < min(LEAVES_PER_CLUSTER * count, len(labels))
        if is_short and _is_modular(tree, scores)[peak]:
            tree = CommunityTree.of(levels, labels, resolution, count)
            scores = tree.scores(context.degrees.edges_per_row)
        is_allowed, nats = _is_modular(tree, scores), scores.nats
        if tree.n_leaves < len(labels):
            is_allowed[: tree.n_leaves - tree.n_leaves // LEAVES_PER_CLUSTER] = False
        is_allowed[(own := len(tree.below.children)) :] = True
        n_merges = len(nats) - 1 - int(np.where(is_allowed, nats, -np.inf)[::-1].argmax())
        is_close = nats[-1] < nats[n_merges] < nats[own] + _CLEAR_NATS
        if is_close and not _is_modular(tree, scores)[n_merges]:
            return _finish(context, tree, scores, tree.n_leaves - own, None)
        options.append((nats[n_merges], tree, scores, n_merges))
        if _is_modular(tree, scores)[n_merges] and nats[n_merges] > nats[-1]:
            break
    _, tree, scores, n_merges = max(options, key=lambda option: option[0])
    return _finish(context, tree, scores, tree.n_leaves - n_merges, None)


def _is_modular(tree: CommunityTree, scores: Scores) -> np.ndarray:
    return scores.modularity >= (1 - _SLACK) * scores.modularity[len(tree.below.children)]


def _divide(context: CutContext, levels: Levels, n_clusters: int) -> Communities:
    """Clusters of like size or, if chance explains those, the communities that are least tied."""
    whole = CommunityTree.of(levels, levels.refined(), n_clusters=n_clusters)
    count = n_clusters + len(context.components.masses) - context.n_solid(n_clusters)
    # The caller holds the graph between refined clusters, which must not grow too large.
    options, most = [], whole.between.n_nodes + _REFINED_CLUSTERS
    for power in (EVEN_POWER, 1.0):
        tree = replace(whole, power=power)
        scores = tree.scores(context.degrees.edges_per_row)
        if tree.above.n_roots < count < min(tree.n_leaves, most):
            labels, resolution = (
                tree.clusters(count)[tree.of_rows],
                scores.resolution(tree.n_leaves - count),
            )
            labels = settle(context.engine, context.graph, levels.volumes[0], labels, resolution)
            tree = CommunityTree.of(levels, labels, resolution, n_clusters)
            scores = tree.scores(context.degrees.edges_per_row)
        nats = scores.nats[np.clip(tree.n_leaves - count, 0, len(scores.nats) - 1)]
        options.append((nats, tree, scores))
        if nats > scores.nats[-1] or count >= whole.between.n_nodes:
            break
    _, tree, scores = max(options, key=lambda option: option[0])
    return _finish(context, tree, scores, n_clusters, n_clusters)


def _finish(
    context: CutContext, tree: CommunityTree, scores: Scores, count: int, asked: int | None
) -> Communities:
    """Join the components. Strays take no cluster at a count that was asked for, or a coarser."""
    n_leaves, n_solid = tree.n_leaves, context.n_solid(asked)
    components = tree.clusters(0)
    components = rank_by_size(np.bincount(components, tree.rows))[components]
    is_stray = components >= n_solid
    # Strays join the community with the most loosely tied rows, which is likeliest to lose some.
    looseness = (
        np.bincount(
            tree.of_rows, 1 / np.maximum(context.degrees.of_rows, context.mean_degree / 100)
        )
        * ~is_stray
    )
    host = int((np.bincount(tree.communities, looseness)[tree.communities] * ~is_stray).argmax())
    bridges = Bridges.without_positions(components, n_solid, host)
    first, later = np.split(tree.pairs, [0 if asked else n_leaves - count])
    is_inside = is_stray[later[:, 0]]
    strays = bridges.strays[::-1]
    pairs = np.concatenate([first, later[is_inside], strays, later[~is_inside], bridges.solids])
    n_unjoined = n_leaves - len(first) - int(is_inside.sum())
    joins_at = (n_unjoined - n_solid - len(strays) + components) * is_stray

    saved, others, seen = scores.nats - scores.nats[-1], {}, [count - len(strays) * (not asked)]
    for n_merges in _notable_cuts(tree, scores):
        solid = n_leaves - n_merges - len(strays)
        if (
            saved[n_merges] > 0
            and solid > 1
            and all(max(solid / k, k / solid) > _NEARBY for k in seen)
        ):
            seen.append(solid)
            others[solid + len(strays) * (not asked and n_merges <= len(first))] = saved[n_merges]
    levels = sorted([*dict.fromkeys([count, *[n_solid] * (n_solid > 1), *others])][:_MOST_LEVELS])
    best = max([saved[min(n_leaves - count, len(saved) - 1)], *others.values()])
    evidence = {k: float(nats / best) for k, nats in others.items() if k in levels}
    hierarchy = Hierarchy(tree.of_rows, linkage_of(pairs, n_leaves), levels)
    return Communities(hierarchy, count, evidence, joins_at)


def _notable_cuts(tree: CommunityTree, scores: Scores) -> list[int]:
    """As numbers of merges: the cut that saves most, the most modular, and those before gaps."""
    own, strengths = len(tree.below.children), tree.above.scores[tree.above.strongest_first]
    gaps = 1 + np.flatnonzero(strengths[:-1] > _GAP * strengths[1:])
    # The first merges only sweep up small communities.
    gaps = own + gaps[gaps > len(strengths) / 3]
    gaps = gaps[scores.modularity[gaps] > _COARSE_MODULARITY * scores.modularity.max()]
    return [int(scores.nats.argmax()), int(scores.modularity.argmax()), *gaps[::-1].tolist()]
