"""How firmly each row sits in its cluster, and how much each cluster leaks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.blocks.per_row import PerRow, RowValues, in_blocks
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.labels.group_graph import Scale
from bigspectral.labels.small_graph import entries_of
from bigspectral.numerics.groups import one_if
from bigspectral.numerics.kernels import njit

# A row loses confidence once it lies this many times as sparsely as its neighbours.
_SPARSER = 20.0


@dataclass(frozen=True)
class _FirstStep(Values):
    #: Per cluster, the block's share of its cut and of its volume.
    totals: np.ndarray


def assess(
    engine: Engine, graph: Graph, labels: RowValues, count: int, scale: Scale | None
) -> tuple[PerRow, np.ndarray, float]:
    """Per row, the chance that a random walk of two steps from it stays in its cluster; per cluster
    the conductance, cut / min(volume, volume of the rest); and the modularity.
    """
    own = in_blocks(labels, graph.bounds)
    halos = graph.halos(own)
    walks: Blocks = engine.map(_first_step, graph.blocks, own, halos, count=count)
    cuts, volumes = np.sum(engine.pick(walks, "totals"), axis=0)
    radii = [None] * len(own) if scale is None else graph.halos(graph.blocks, "radius")
    walks = engine.map(
        _second_step, graph.blocks, own, halos, walks, graph.halos(walks), radii, scale=scale
    )
    smaller = np.minimum(volumes, volumes.sum() - volumes)
    conductances = np.divide(cuts, smaller, out=np.zeros(count), where=smaller > 0)
    total = volumes.sum() or 1
    modularity = float(np.sum((volumes - cuts) / total - (volumes / total) ** 2))
    return PerRow(walks, graph.bounds), conductances, modularity


def _discounts(block: GraphBlock, halo: Iterable, scale: Scale) -> np.ndarray:
    """A row has neighbours however far away they are, so a walk alone cannot tell an outlier."""
    radii = extended(block, block.radius, halo)
    matrix = csr_array((block.weights, block.indices, block.indptr), (block.n_rows, len(radii)))
    ratios = matrix @ radii / np.maximum(matrix.sum(axis=1) * block.radius, 1e-30)
    tied = np.minimum(_SPARSER * np.minimum(ratios, 1) ** scale.dimension, 1)
    if block.spacing is not None:
        # With sets, a row that shares nothing with any other is equally far from them all.
        tied[(block.spacing > 0.9999 * block.radius) & (ratios < 0.95)] = 0
    return np.where(block.radius > 0, tied, 1).astype(np.float32)


def _first_step(block: GraphBlock, own: Values, halo: Iterable, count: int) -> _FirstStep:
    labels = extended(block, own.x, halo)
    chances, kept, degrees = _walk(block, labels, np.ones(len(labels), np.float32))
    totals = [np.bincount(own.x, x, count) for x in (degrees - kept, degrees)]
    return _FirstStep(chances, np.array(totals))


def _second_step(
    block: GraphBlock,
    own: Values,
    halo: Iterable,
    first: Values,
    first_halo: Iterable,
    radii: Iterable,
    scale: Scale | None,
) -> Values:
    """One step sees only a row's own neighbours. A third would cost another pass over the graph."""
    chances = _walk(block, extended(block, own.x, halo), extended(block, first.x, first_halo))[0]
    return Values(chances if scale is None else chances * _discounts(block, radii, scale))


def _walk(block: GraphBlock, labels: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, ...]:
    """Per row: the chance of staying for one more step, the weight that stays, and the degree."""
    kept, degrees = np.zeros((2, block.n_rows))
    _step(block.csr, labels, before, kept, degrees)
    return (kept / np.maximum(degrees, 1e-300)).astype(np.float32), kept, degrees


@njit(nogil=True, cache=True)
def _step(
    csr: Csr, labels: np.ndarray, before: np.ndarray, kept: np.ndarray, degrees: np.ndarray
) -> None:
    indptr, indices, weights = csr
    for row in range(len(kept)):
        inside, degree, own = 0.0, 0.0, labels[row]
        for entry in entries_of(indptr, row):
            other = np.uint32(indices[entry])
            degree += weights[entry]
            inside += weights[entry] * before[other] * one_if(labels[other] == own)
        kept[row], degrees[row] = inside, degree
