"""How the clusters relate to one another: their tree, and the graph between them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import smacof

from bigspectral.blocks import Values
from bigspectral.graph.blocked import extended
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.interpret.membership import as_model, labels_of, members
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.pipeline.model import Model
from bigspectral.plot import style

# More discs would leave no room for their names.
_COMMUNITIES = 40
# Each community is joined to this many of those that it has most weight with.
_LINKS = 3


def tree(
    model: Any, ax: Axes | None = None, *, count: int | None = None, names: Sequence | None = None
) -> Axes:
    """The top `count` branches of `hierarchy_`, each named after its largest cluster.

    Dotted lines mark the hierarchy's levels, and a dashed one the fitted count.
    """
    found = as_model(model).result.clustering
    if found is None or (hierarchy := found.hierarchy) is None:
        raise ValueError("This result has no hierarchy. Fit it again with SpectralClustering.")
    names = style.cluster_names(names, n_clusters := len(found.sizes))
    count = min(default_branches(n_clusters) if count is None else count, hierarchy.finest)
    branches, ax = hierarchy.labels(count), style.axes_for(ax)
    order, lines = _arrange(hierarchy, count)
    ax.add_collection(LineCollection(lines, colors=style.NEUTRAL, linewidths=1))
    groups = members(branches)
    for place, branch in enumerate(order):
        held = np.bincount(
            found.labels[groups[branch]] if branch < len(groups) else [], minlength=1
        )
        main, others = int(held.argmax()), np.count_nonzero(held) - 1
        text = "cluster " * names[main].isdecimal() + style.shortened(names[main], 26)
        if others > 0:
            text += f" and {others:,} more"
        elif held[main] < found.sizes[main]:
            text = f"part of {text}"
        ax.plot(count + 0.5, place, "o", color=style.cluster_color(main), clip_on=False)
        text = f"  {text} ({held.sum():,})"
        ax.text(count + 0.5, place, text, va="center", size=9, parse_math=False)
    for level in {*hierarchy.levels, n_clusters} & {*range(2, count + 1)}:
        ax.axvline(level, color=style.ACCENT, lw=0.8, ls="--" if level == n_clusters else ":")
    # The right three fifths are for the names.
    ax.set(xlim=(0.5, 0.5 + 2.5 * count), ylim=(count - 0.3, -0.7), yticks=[])
    ticks = np.array(style.whole_numbers(4).tick_values(1, max(count, 2)))
    ax.set_xticks(ticks[(ticks >= 1) & (ticks <= count)])
    ax.set_xlabel("clusters", loc="left")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines.bottom.set_bounds(0.5, count + 0.5)
    ax.set_title(f"The tree's top {style.counted(count, 'branch')}, with their rows")
    return ax


def default_branches(n_clusters: int) -> int:
    return int(np.clip(n_clusters, 12, 30))


def _arrange(hierarchy: Hierarchy, count: int) -> tuple[list[int], list]:
    """The branches from top to bottom, and the lines. The split into k branches is at k − ½."""
    n, children = hierarchy.finest, hierarchy.linkage[:, :2].astype(np.int64)
    branch_of, lines = hierarchy.leaf_labels(count), []
    order: list[int] = []

    def place(node: int, parent_x: float) -> float:
        if (k := 2 * n - node) <= count:
            x, ends = k - 0.5, [place(child, k - 0.5) for child in children[node - n]]
            lines.append([(x, ends[0]), (x, ends[1])])
            y = (ends[0] + ends[1]) / 2
        else:
            while node >= n:
                node = children[node - n, 0]
            x, y = count + 0.5, len(order)
            order.append(int(branch_of[node]))
        lines.append([(parent_x, y), (x, y)])
        return y

    place(2 * n - 2, 0.5)
    return order, lines


def communities(model: Any, ax: Axes | None = None, *, names: Sequence | None = None) -> Axes:
    """The largest clusters as discs, by area, each joined to those that it has most weight with."""
    model = as_model(model)
    if not (sizes := model.result.report.cluster_sizes):
        raise ValueError("This result is an embedding; it has no clusters.")
    names, count = style.cluster_names(names, len(sizes)), min(len(sizes), _COMMUNITIES)
    ax, weights = style.axes_for(ax), weights_between(model, count)
    radii = np.maximum(0.45 * np.sqrt(np.array(sizes[:count]) / sum(sizes[:count])), 0.04)
    points = _apart(_by_ties(weights), radii + 0.045)
    tails, heads = np.repeat(np.arange(count), min(_LINKS, count)), np.argsort(-weights)[:, :_LINKS]
    ends = np.unique(np.sort(np.column_stack([tails, heads.ravel()])), axis=0)
    widths = 7 * np.sqrt(weights[*ends.T] / (weights.max() or 1))
    ax.add_collection(LineCollection(points[ends].tolist(), linewidths=widths, colors="#44546a50"))
    for label, (point, radius) in enumerate(zip(points, radii, strict=True)):
        ax.add_patch(Circle(point, radius, color=style.cluster_color(label), zorder=2.5))
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", "datalim")
    part = f"The largest {count} of " * (count < len(sizes))
    ax.set_title(part + style.counted(len(sizes), "cluster"))
    style.name_clusters(ax, points, np.arange(count), names, is_over=True)
    return ax


def weights_between(model: Model, count: int) -> np.ndarray:
    """The total weight of the edges between each two of the first `count` clusters."""
    graph, labels = (
        model.result.affinity.graph,
        labels_of(model)[model.result.affinity.layout.order],
    )
    own = graph.split(np.where((labels >= 0) & (labels < count), labels, count))
    with model._session() as session:
        halos = graph.halos(own)
        weights = sum(session.engine.stream(_sum_weights, graph.blocks, own, halos, n=count + 1))
    return np.reshape(weights, (count + 1, -1))[:count, :count] * (1 - np.eye(count))


def _sum_weights(block: GraphBlock, own: Values, halo: Iterable, n: int) -> np.ndarray:
    heads = extended(block, own.x, halo)[block.indices]
    return np.bincount(block.csr.entry_rows(own.x) * n + heads, block.weights, n * n)


def _by_ties(weights: np.ndarray) -> np.ndarray:
    """Points that lie the nearer, the heavier the ties along the paths between them."""
    if len(weights) < 3:
        return np.eye(len(weights), 2)
    lengths = np.divide(
        1, np.sqrt(weights / (weights.max() or 1)), out=0 * weights, where=weights > 0
    )
    distances = np.sqrt(shortest_path(lengths, directed=False))
    distances = np.minimum(distances, 1.2 * distances[np.isfinite(distances)].max(initial=1))
    return smacof(distances, n_init=4, random_state=0)[0]


def _apart(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The points, scaled to about the unit disc and pushed until no two circles overlap."""
    points -= np.median(points, axis=0)
    lengths = np.hypot(*points.T)[:, None] + 1e-9
    points *= 0.8 * np.sqrt((lengths.argsort(axis=0).argsort(axis=0) + 1) / len(points)) / lengths
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)
    for _ in range(200):
        steps = points[:, None] - points
        distances = np.hypot(*steps.T) + np.eye(len(points))
        overlaps = np.maximum(radii[:, None] + radii - distances, 0) / distances
        points += 0.3 * (steps * overlaps[..., None]).sum(axis=1)
    return points
