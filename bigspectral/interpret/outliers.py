"""Outlier scores: how much farther a row is from its neighbours than is usual.

A row's gap is the log of its mean distance to its nearest rows or, in a graph with no distances,
minus the log of its degree. Its remoteness is that gap less a part of its neighbours' gaps: the gap
alone misses rows beside a tight group, and the whole difference misses rows among other outliers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Engine, Values
from bigspectral.graph.blocked import extended
from bigspectral.graph.build import radii, spacings
from bigspectral.graph.graph_blocks import GraphBlock, NewEdges
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.numerics.groups import sort_by_group
from bigspectral.pipeline.result import Affinity, Clustering

#: A row that scores above this is an outlier.
THRESHOLD = 0.5

# The part of the neighbours' gaps that is taken off.
_LOCAL = 0.45
# A row that no cluster holds counts as this much more remote than one at full confidence.
_DOUBT = 0.2
# A cluster under this conductance stands apart, so its rows may be sparse without being outliers.
_APART = 0.01
# The least margin from ordinary to outlying. On a grid, nearly all rows are equally remote.
_LEAST_MARGIN = 0.25
# Gaps of zero and infinity are clipped to this far below and above the median.
_BOUNDS = (-7, 50)


@dataclass(frozen=True)
class OutlierScorer:
    """What the fitted rows say of remoteness. Its arrays are in the graph's order."""

    #: The per-row array of the graph that the gaps come from.
    source: str
    gaps: np.ndarray
    #: The remoteness that is ordinary in each cluster, and last for rows with none.
    baselines: np.ndarray
    margin: float
    scores: np.ndarray

    @classmethod
    def of(cls, engine: Engine, affinity: Affinity, clustering: Clustering) -> OutlierScorer:
        graph, layout = affinity.graph, affinity.layout

        source = engine.collect(_best_source, graph.blocks[:1])[0]
        gaps = _gaps(engine.gather(graph.blocks, source), source)
        gaps[layout.copies] = gaps[layout.originals]
        is_finite = np.isfinite(gaps)
        # If no row has a neighbour, none stands out.
        bounds = np.add(_BOUNDS, np.median(gaps[is_finite])) if is_finite.any() else (0, 0)
        gaps = gaps.clip(*np.array(bounds, np.float32))

        own = engine.scatter(graph.split(gaps))
        around = engine.stream(_gaps_around, graph.blocks, own, graph.halos(own))
        labels, confidence = clustering.labels[layout.order], clustering.confidence[layout.order]
        remoteness = _remoteness(gaps, np.concatenate(list(around)), confidence, source)
        remoteness[layout.copies] = remoteness[layout.originals]

        is_usual = is_finite & (labels >= 0)
        is_usual[layout.copies] = False
        baselines, margin = _usual(remoteness[is_usual], labels[is_usual], clustering.conductances)
        scores = _score((remoteness - baselines[labels]) / margin)
        if clustering.outlier_scores is not None:
            scores = clustering.outlier_scores[layout.order]
        return cls(source, gaps, baselines, margin, scores)

    def in_input_order(self, affinity: Affinity) -> np.ndarray:
        """The fitted rows' scores. An omitted row has 1, as a new row with no neighbours has."""
        return affinity.layout.to_input(self.scores, 1)

    def rate(self, edges: NewEdges, labels: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Scores of new rows, from their edges. A row that has none scores 1."""
        found, weights = edges.found, edges.weights.astype(np.float64)
        total = weights.sum(axis=1)
        measure = {"spacing": spacings, "radius": radii}.get(self.source)
        gaps = _gaps(measure(edges.distances) if measure else total, self.source)
        around = (weights * self.gaps[found]).sum(axis=1) / np.where(total > 0, total, 1)
        remoteness = _remoteness(gaps, around, confidence, self.source)
        scores = _score((remoteness - self.baselines[labels]) / self.margin)
        scores[edges.is_same] = self.scores[found[edges.is_same, 0]]
        return np.where(total > 0, scores, np.float32(1))


def _best_source(block: GraphBlock) -> str:
    # Stores of format 1 have only the radius.
    return next(name for name in ("spacing", "radius", "volume") if name in block.arrays())


def _gaps(values: np.ndarray, source: str) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (-1 if source == "volume" else 1) * np.log(values).astype(np.float32)


def _gaps_around(block: GraphBlock, own: Values, halo: Iterable) -> np.ndarray:
    """The weighted mean gap of each row's neighbours; its own if it has none."""
    gaps = extended(block, own.x, halo)
    edges = block.weights, block.indices, block.indptr
    sums = csr_array(edges, shape=(block.n_rows, len(gaps))) @ gaps
    return np.divide(sums, block.volume, out=own.x.copy(), where=block.volume > 1e-30)


def _remoteness(
    gaps: np.ndarray, around: np.ndarray, confidence: np.ndarray, source: str
) -> np.ndarray:
    # In a network, a row is no more remote for being attached to a hub.
    return gaps - _LOCAL * (source != "volume") * around - _DOUBT * confidence


def _usual(
    remoteness: np.ndarray, labels: np.ndarray, conductances: list[float]
) -> tuple[np.ndarray, float]:
    """The baselines, and the margin above them at which outliers start."""
    count = len(conductances) + 1
    if not len(labels):
        return np.zeros(count, np.float32), 1.0
    ranked = np.argsort(remoteness)
    order, starts = sort_by_group(labels[ranked], count)
    middle, is_filled = remoteness[ranked[len(ranked) // 2]], np.diff(starts) > 0
    medians = np.full(count, middle)
    medians[is_filled] = remoteness[ranked[order[((starts[:-1] + starts[1:]) // 2)[is_filled]]]]
    # The tail is long in few dimensions and short in many, so its own slope is continued. The
    # bound holds if more than a tenth of the rows are outliers.
    quartile, decile = np.quantile(remoteness - medians[labels], [0.75, 0.9]).tolist()
    margin = max(min(decile + 1.25 * (decile - quartile), 5 * quartile), _LEAST_MARGIN)
    is_sparse = (medians > middle + margin / 2) & (np.array([*conductances, 1]) < _APART)
    return np.where(is_sparse, medians, middle), margin


def _score(margins: np.ndarray) -> np.ndarray:
    """Half at one margin. It nears 1 slowly enough that far rows keep their order in float32."""
    excess = np.logaddexp(0, 4 * margins.clip(max=1e6)) / float(np.logaddexp(0, 4))
    return (excess**2 / (1 + excess**2)).astype(np.float32)


def drop_outliers(engine: Engine, affinity: Affinity, clustering: Clustering) -> Clustering:
    """Label the outliers −1, and number the clusters by the sizes that are left."""
    scores = OutlierScorer.of(engine, affinity, clustering).in_input_order(affinity)
    labels, count = clustering.labels, len(clustering.sizes)
    is_kept = (scores <= THRESHOLD) & (labels >= 0)
    # The count stands, so a cluster of nothing but outliers stays.
    is_kept |= np.append(np.bincount(labels[is_kept], minlength=count) == 0, False)[labels]
    dropped = sum(clustering.sizes) - np.count_nonzero(is_kept)
    return replace(
        keep_rows(clustering, is_kept),
        notes=[*clustering.notes, f"Rows dropped as outliers, with the label -1: {dropped:,}."],
        outlier_scores=scores,
    )


def keep_rows(clustering: Clustering, is_kept: np.ndarray) -> Clustering:
    """The same clusters with only these rows, of which each cluster must have some."""
    tree, count = clustering.hierarchy, len(clustering.sizes)
    assert tree is not None
    tree = _pruned(replace(tree, leaves=np.where(is_kept, tree.leaves, np.int32(-1))))
    labels, before = tree.labels(count), np.empty(count, int)
    before[labels[is_kept]] = clustering.labels[is_kept]
    return replace(
        clustering,
        labels=labels,
        confidence=clustering.confidence * is_kept,
        sizes=np.bincount(labels[is_kept]).tolist(),
        conductances=np.array(clustering.conductances)[before].tolist(),
        hierarchy=tree,
    )


def _pruned(tree: Hierarchy) -> Hierarchy:
    """The tree without the leaves that have no rows, so that k clusters are k that have some."""
    is_used = np.bincount(tree.leaves + 1, minlength=tree.finest + 1)[1:] > 0
    numbers = np.where(is_used, np.cumsum(is_used) - 1, -1)
    branches, sizes, merges = numbers.tolist(), [1] * int(is_used.sum()), []
    for left, right, height, _ in tree.linkage:
        first, second = sorted([branches[int(left)], branches[int(right)]])
        branches.append(second if first < 0 else len(sizes))
        if first >= 0:
            sizes.append(sizes[first] + sizes[second])
            merges.append([first, second, height, sizes[-1]])
    levels = {len(np.unique(tree.leaf_labels(k)[is_used])) for k in tree.levels}
    leaves = np.append(numbers, -1).astype(np.int32)[tree.leaves]
    return Hierarchy(leaves, np.reshape(merges, (-1, 4)), sorted(levels))
