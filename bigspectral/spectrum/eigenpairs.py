"""Joins the null vectors to the solver's pairs, checks the residuals, and fixes scale and sign."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.components import Components, Membership
from bigspectral.graph.contraction import Contraction
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.spectrum import laplacian, solver
from bigspectral.spectrum.laplacian import Diagonal
from bigspectral.spectrum.lobpcg import ZERO

#: τ for a precomputed network under regularization="auto".
NETWORK_REGULARIZATION = 1.0


@dataclass(frozen=True)
class Spectrum:
    """Solutions of (D − W)·v = λ·D·v, ascending."""

    vectors: Blocks[Values]
    values: np.ndarray
    #: The norm of (D − W − λD)·v for each v, which has unit length.
    residuals: np.ndarray
    #: Estimated relative errors of the values.
    errors: np.ndarray
    iterations: int

    def first(self, engine: Engine, count: int) -> Spectrum:
        vectors = engine.map(_first_columns, self.vectors, count=count)
        return Spectrum(
            vectors, self.values[:count], self.residuals[:count], self.errors[:count], 0
        )


@dataclass(frozen=True)
class _Unscaled(Values):
    #: Per vector: its entry of the largest size, and the sum of its squares.
    peaks: np.ndarray
    squares: np.ndarray


def _first_columns(vectors: Values, count: int) -> Values:
    return Values(vectors.x[:, :count].copy())


def no_spectrum(engine: Engine, graph: Graph) -> Spectrum:
    """No eigenpairs, for those who want labels only."""
    vectors = engine.scatter(graph.split(np.empty((graph.n_rows, 0), np.float32)))
    return Spectrum(vectors, np.empty(0), np.empty(0), np.empty(0), 0)


def regularize(engine: Engine, graph: Graph, components: Components, tau: float) -> Graph:
    """The graph with D replaced by D + τ·mean(d)·I."""
    if not (ground := tau * components.volumes.sum() / graph.n_rows):
        return graph
    return graph.with_blocks(engine.map(_add_ground, graph.blocks, ground=ground))


def _add_ground(block: GraphBlock, ground: float) -> GraphBlock:
    return replace(block, ground=np.full(block.n_rows, ground), volume=block.volume + ground)


def smallest_spectrum(
    engine: Engine,
    graph: Graph,
    levels: list[Contraction],
    null: Components | None,
    count: int,
    tolerance: float,
    seed: int,
    checkpoint: solver.Checkpoint,
) -> Spectrum:
    """`null` holds the components, each of which has eigenvalue 0, unless D is regularised."""
    table = np.zeros((1, 0))
    if null is not None:
        # An isolated row has no degree; it counts as if it had a self-loop.
        null = replace(
            null, volumes=np.where(null.volumes > 0, null.volumes, null.volumes.mean() or 1)
        )
        table = _null_table(null.volumes, count)
    n_null, nothing = table.shape[1], [None] * len(graph.blocks)
    values, residuals, errors = np.zeros((3, count))
    solved: list = nothing
    iterations = 0
    if wanted := count - n_null:
        found = solver.solve(engine, graph, levels, null, wanted, tolerance, seed, checkpoint)
        solved, iterations = found.vectors, found.iterations
        values[n_null:], errors[n_null:] = found.values[:wanted], found.errors[:wanted]
        squares = engine.collect(
            _check_residuals,
            graph.blocks,
            solved,
            graph.halos(found.vectors),
            values=values[n_null:],
        )
        residual, length, excess, energy = np.sum(squares, axis=0)
        residuals[n_null:] = np.sqrt(residual / length)
        # The vectors' own Rayleigh quotients show any harm that rounding did in the last step.
        drift = np.abs(excess / np.maximum(energy, 1e-300))
        errors[n_null:] += np.where(
            drift > ZERO / 100, drift / np.maximum(values[n_null:], ZERO), 0
        )
    vectors = engine.map(
        _join_vectors, null.blocks if null else nothing, solved, table=table, wanted=wanted
    )
    peaks = np.array(engine.pick(vectors, "peaks"))
    signs = np.sign(peaks[np.abs(peaks).argmax(axis=0), np.arange(count)])
    factors = signs / np.sqrt(sum(engine.pick(vectors, "squares")))
    return Spectrum(
        engine.map(_scale_vectors, vectors, factors=factors), values, residuals, errors, iterations
    )


def _null_table(volumes: np.ndarray, count: int) -> np.ndarray:
    """Values of D-orthogonal null vectors, a row per component, the last for all that remain.

    The first is constant; each next one sets the next largest component against the later ones.
    """
    size = min(count, len(volumes))
    later = np.cumsum(volumes[::-1])[::-1]
    table = np.tril(np.ones((size, size)))
    columns = np.arange(1, size)
    table[columns - 1, columns] = -later[columns] / volumes[columns - 1]
    return table / np.abs(table).max(axis=0)


def _check_residuals(
    block: GraphBlock, vectors: Values, halo: Iterable, values: np.ndarray
) -> np.ndarray:
    whole = extended(block, vectors.x, halo)
    if spare := -whole.shape[1] % laplacian.WIDTH_STEP:
        whole = np.pad(whole, ((0, 0), (0, spare)))
    x = vectors.x[:, : len(values)]
    ground = block.ground_or_zero.astype(np.float32)
    residual = laplacian.product(block, Diagonal(ground, ground), whole)[:, : len(values)]
    dx = x * block.volume.astype(x.dtype)[:, None]
    residual -= dx * values.astype(x.dtype)
    pairs = (residual, residual), (x, x), (x, residual), (x, dx)
    return np.array([np.einsum("ij,ij->j", a, b, dtype=np.float64) for a, b in pairs])


def _join_vectors(
    owner: Membership | None, solved: Values | None, table: np.ndarray, wanted: int
) -> _Unscaled:
    parts = [solved.x[:, :wanted]] if solved else []
    if owner:
        dtype = solved.x.dtype if solved else np.float32
        parts.insert(0, table.astype(dtype).take(owner.component, axis=0, mode="clip"))
    x = np.hstack(parts)
    highest, lowest = x.max(axis=0), x.min(axis=0)
    peaks = np.where(highest >= -lowest, highest, lowest)
    return _Unscaled(x, peaks, np.einsum("ij,ij->j", x, x, dtype=np.float64))


def _scale_vectors(vectors: Values, factors: np.ndarray) -> Values:
    return Values(vectors.x * factors.astype(vectors.x.dtype))
