"""From the graph, or from its eigenvectors, to a label for each row and the tree around them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Values
from bigspectral.blocks.per_row import PerRow, RowValues, in_blocks, look_up
from bigspectral.labels.confidence import assess
from bigspectral.labels.context import CutContext, Grouping
from bigspectral.labels.count import candidates, natural_levels
from bigspectral.labels.hierarchy import Hierarchy, cut_tree
from bigspectral.labels.leaf_tree import build_tree
from bigspectral.labels.leaves import find_leaves
from bigspectral.labels.networks.choosing import Communities, as_network
from bigspectral.labels.rows import path

# The hierarchy has this many leaves per cluster, a few of which refinement may empty.
_LEAVES_PER_CLUSTER = 5


@dataclass(frozen=True)
class Labelling:
    """The clusters are `hierarchy`'s at `n_clusters`. Per-row arrays follow the graph's order."""

    hierarchy: Hierarchy
    n_clusters: int
    confidence: RowValues
    #: Per leaf, that of its cluster.
    conductances: np.ndarray
    modularity: float
    candidates: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def cut(context: CutContext, n_clusters: int | None, max_clusters: int) -> Labelling:
    """Cut the graph into `n_clusters` parts or, if None, into as many as it shows."""
    network = as_network(context, n_clusters)
    if n_clusters:
        return replace(_divide(context, network, n_clusters, max_clusters), candidates=[])
    if network:
        count = network.n_clusters
        if count > max_clusters:
            network = network.with_strays_joined(max_clusters) or as_network(context, max_clusters)
            found = _divide(context, network, max_clusters, max_clusters)
        else:
            found = _of_network(context, network, context.n_solid(None), max_clusters)
    else:
        grouping, labels = path.choose(context)
        if (count := int(labels.max()) + 1) > max_clusters:
            found = _divide(context, None, max_clusters, max_clusters)
        else:
            found = _of_groups(
                context, (grouping, labels, 0), count, context.n_solid(None), max_clusters
            )
    return replace(found, notes=_notes_on_count(context, count, max_clusters) + found.notes)


def cut_apart(context: CutContext, n_distinct: int, max_clusters: int) -> Labelling:
    """A cluster for each distinct row, as far as `max_clusters` allows."""
    found = cut(context, min(n_distinct, max_clusters), max_clusters)
    notes = [_cap_note(n_distinct, max_clusters)] * (n_distinct > max_clusters)
    chosen = [{"n_clusters": found.n_clusters, "evidence": 1.0}]
    return replace(found, candidates=chosen, notes=notes + found.notes)


def _divide(
    context: CutContext, network: Communities | None, count: int, max_clusters: int
) -> Labelling:
    """Into so many clusters, which are the network's if it has any."""
    if network:
        return _of_network(context, network, context.n_solid(count), max_clusters)
    return _of_groups(
        context, path.divide(context, count), count, context.n_solid(count), max_clusters
    )


def _of_network(
    context: CutContext, network: Communities, n_solid: int, max_clusters: int
) -> Labelling:
    found = assessed(context, network.hierarchy, network.n_clusters, network.is_joined)
    notes = _notes_on_components(context, network.n_clusters, n_solid, network.n_joined)
    return replace(found, candidates=network.candidates(max_clusters), notes=notes)


def _of_groups(
    context: CutContext,
    division: tuple[Grouping, np.ndarray, int],
    count: int,
    n_solid: int,
    max_clusters: int,
) -> Labelling:
    """From what `path.divide` gives."""
    grouping, labels, n_joined = division
    rows = grouping.level.refined(labels[grouping.of_nodes], len(labels), context.mean_degree)
    found = _around(context, grouping, rows, count, n_solid, n_joined, max_clusters, mend=True)
    return replace(found, notes=_notes_on_components(context, count, n_solid, n_joined))


def _cap_note(count: int, max_clusters: int) -> str:
    return f"The data show {count:,} clusters, more than max_clusters={max_clusters}."


def _notes_on_count(context: CutContext, count: int, max_clusters: int) -> list[str]:
    notes = []
    if count == len(context.components.masses) and context.n_solid(None) == 1:
        n_apart = min(count, max_clusters) - 1
        apart = f" but those of {n_apart:,} small, unconnected parts" * (n_apart > 0)
        notes.append(
            f"The data show no cluster structure, so all rows{apart} are in one cluster. "
            "Give n_clusters to split them anyway."
        )
    return notes + [_cap_note(count, max_clusters)] * (count > max_clusters)


def _notes_on_components(context: CutContext, count: int, n_solid: int, n_joined: int) -> list[str]:
    notes = []
    if n_joined:
        notes.append(
            f"Small components that share no edge with the cluster that they were given, and have "
            f"confidence 0: {n_joined:,}."
        )
    if n_solid > count:
        how = "the nearest" if context.locate else "the smallest"
        notes.append(
            f"The graph falls into {n_solid:,} components, more than the clusters asked for, "
            f"so {how} share a cluster."
        )
    return notes


def describe(context: CutContext, labels: Blocks[Values], count: int) -> Labelling:
    """The hierarchy and confidence that go with given labels, all `count` of which are used."""
    grouping = context.grouping(context.n_groups(count))
    found = _around(context, grouping, labels, count, context.n_solid(count), 0, count, mend=False)
    return replace(found, candidates=[])


def _around(
    context: CutContext,
    grouping: Grouping,
    labels: Blocks[Values],
    count: int,
    n_solid: int,
    n_joined: int,
    max_clusters: int,
    mend: bool,
) -> Labelling:
    """The hierarchy and confidence around the rows' labels.

    In those, the last `n_joined` strays and any components beyond `count` are still apart.
    """
    engine, graph = context.engine, context.graph
    if len(grouping.components) - n_joined < _LEAVES_PER_CLUSTER * count:
        grouping = context.grouping(_LEAVES_PER_CLUSTER * count)
    leaves = find_leaves(engine, graph, grouping.of_rows, labels, context.scale, mend)
    bridges = context.bridges(grouping, leaves, n_solid)
    is_joined = np.arange(len(bridges.strays))[::-1] < n_joined
    tree = build_tree(leaves, bridges, is_joined, context.chance_among(leaves.graph))
    others = [k for k in (n_solid, *bridges.gaps) if k > 1]
    hierarchy = Hierarchy(leaves.of_rows, tree.linkage, natural_levels(tree.scores, count, others))
    joined = leaves.clusters[leaves.of_groups[bridges.strays[is_joined, 0]]]
    found = assessed(context, hierarchy, count, np.isin(leaves.clusters, joined))
    return replace(found, candidates=candidates(tree.scores, count, max_clusters))


def assessed(
    context: CutContext, hierarchy: Hierarchy, count: int, is_joined: np.ndarray
) -> Labelling:
    """The hierarchy's clusters, rated. `is_joined` marks the leaves of strays that joined one."""
    clusters = cut_tree(hierarchy.linkage[:, :2].astype(np.int64), count)
    engine, graph = context.engine, context.given
    leaves = in_blocks(hierarchy.leaves, graph.bounds)
    labels = PerRow(engine.map(look_up, leaves, table=clusters), graph.bounds)
    confidence, conductances, modularity = assess(engine, graph, labels, count, context.scale)
    if is_joined.any():
        doubted = engine.map(_doubt_strays, confidence.blocks, leaves, is_joined=is_joined)
        confidence = replace(confidence, blocks=doubted)
    return Labelling(hierarchy, count, confidence, conductances[clusters], modularity)


def _doubt_strays(confidence: Values, leaves: Values, is_joined: np.ndarray) -> Values:
    """No walk leaves a stray, yet nothing ties it to the cluster that it joined."""
    return Values(confidence.x * ~is_joined[leaves.x])
