"""The smallest non-trivial eigenpairs of any graph: directly if small, else by LOBPCG."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine, Held, Values
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.components import Components
from bigspectral.graph.contraction import Contraction
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.numerics.seeds import generator
from bigspectral.spectrum import laplacian
from bigspectral.spectrum.direct import dense_eigenpairs
from bigspectral.spectrum.laplacian import Diagonal
from bigspectral.spectrum.lobpcg import ZERO, Iterate, best_combinations, iterate
from bigspectral.spectrum.multigrid import Multigrid

#: Hierarchies end at this many rows, where a dense solve takes a few milliseconds.
COARSEST_ROWS = 300

# The most vectors that join the first iterations on top of `block_width`.
_EXTRA_VECTORS = 8
# Iterations with those extra vectors, after which the best `block_width` of all go on.
_WIDE_ITERATIONS = 2
# Up to here a dense solve is quicker than iterating.
_DIRECT_ROWS = 600
# Graphs under this size are solved further than asked, which costs little and lets a mode that
# the start lacked appear.
_THOROUGH_ROWS = 50_000
# The largest last level, whose dense solve takes some tenths of a second.
_MOST_DENSE_ROWS = 1200

# LOBPCG restarts, and can be checkpointed, after this many iterations.
_ROUND = 15
_MAX_ROUNDS = 20
# Past these limits, or after two rounds without convergence, float32 vectors are not enough.
_SINGLE_TOLERANCE = 1e-4
_SINGLE_VALUE = 1e-9
_SINGLE_RANGE = 3e-4
# σ of the diffusion step, as a share of the level's mean conductance.
_INERTIA = 0.1
# The power of a coarse row's mass by which `_deflated` takes its edges to be too heavy.
_INFLATION = 1 / 3

Checkpoint = Callable[[str, Callable[[], Any]], Any]


def block_width(count: int) -> int:
    """Vectors iterated for `count` wanted ones; the spare ones widen the gap that sets the pace."""
    return _padded(count + max(2, count // 8))


def start_width(count: int) -> int:
    """Vectors in the first iterations, before the block narrows to `block_width`."""
    return block_width(count) + min(count // 2, _EXTRA_VECTORS)


def _padded(width: int) -> int:
    step = laplacian.WIDTH_STEP if width <= 24 else 16
    return -(-width // step) * step


def solve(
    engine: Engine,
    graph: Graph,
    levels: list[Contraction],
    null: Components | None,
    count: int,
    tolerance: float,
    seed: int,
    checkpoint: Checkpoint,
) -> Iterate:
    """At least `count` pairs of L·v = λ·D·v, or all there are, apart from the null vectors.

    `levels` is the graph's hierarchy, and `null` its components unless it is regularised.
    """
    width = block_width(count)
    n_free = graph.n_rows - (len(null.masses) if null else 0)
    if not levels or graph.n_rows <= _DIRECT_ROWS or n_free < 5 * width:
        values, vectors = dense_eigenpairs(graph.gather(engine), count)
        errors = np.where(values > ZERO, 1e-15 / np.maximum(values, ZERO), 0)
        return Iterate(graph.split(vectors), values, errors, 0)
    grid = Multigrid.of(engine, _useful_levels(levels, width), width)
    aim = max(tolerance * min(1, graph.n_rows / _THOROUGH_ROWS), min(tolerance, 3e-4))
    state: Iterate | None = None

    def advance(state: Iterate | None, dtype: type) -> Iterate:
        if state is None:
            state = _start(grid, count, dtype, seed)
            if len(state.values) > width:
                state = iterate(grid, null, state, count, 0, _WIDE_ITERATIONS)
        vectors = engine.map(_narrow, state.vectors, width=width, dtype=dtype)
        state = Iterate(vectors, state.values[:width], np.full(width, np.inf), state.iterations)
        return iterate(grid, null, state, count, aim, _ROUND)

    # Columns that the coarsest level cannot supply will have eigenvalues near 1.
    values = np.append(grid.coarse_values, 1)[:width]
    for number in range(_MAX_ROUNDS):
        is_single = aim >= _SINGLE_TOLERANCE and number < 2 and _fits_float32(values)
        dtype = np.float32 if is_single else np.float64
        state = checkpoint(f"restart{number}", partial(advance, state, dtype))
        is_stuck = number > 2 and np.allclose(values, state.values, 1e-13, 0)
        values = state.values
        if is_stuck or (
            state.errors[:count].max() <= aim and (_fits_float32(values) or not is_single)
        ):
            break
    assert state is not None
    return state


def _fits_float32(values: np.ndarray) -> bool:
    return values[0] > max(_SINGLE_VALUE, _SINGLE_RANGE * values[-1])


def _useful_levels(levels: list[Contraction], width: int) -> list[Contraction]:
    """The hierarchy down to the first level whose dense solve is cheap beside the iterations.

    A finer last level holds more of the low modes. One too small for the block is avoided.
    """
    affordable = min(_MOST_DENSE_ROWS, (levels[0].fine.n_entries * width) ** (1 / 3) * 1.5)
    for depth, level in enumerate(levels[1:], 1):
        is_too_small = level.coarse.n_rows < 2 * width and level.fine.n_rows < 16 * width
        if level.fine.gathered and (level.fine.n_rows <= affordable or is_too_small):
            return levels[:depth]
    return levels


def _start(grid: Multigrid, count: int, dtype: type, seed: int) -> Iterate:
    """The coarsest level's eigenvectors, smoothed on the way up. There may be more than needed."""
    width = _padded(start_width(count))
    modes = dense_eigenpairs(_deflated(grid.levels[-1].coarse), width)[1]
    vectors: np.ndarray = np.pad(modes, ((0, 0), (0, width - modes.shape[1]))).astype(
        dtype, order="C"
    )
    x: Blocks[Values] = [Held(Values(vectors))]
    for depth in reversed(range(len(grid.levels))):
        x = grid.prolong(x, depth)
        if grid.levels[depth].fine.has_edges:
            x = grid.engine.map(_diffuse, *grid.operands(x, depth))
    x, values = best_combinations(grid, x, width)
    if len(values) < width:
        x = grid.engine.map(_fill_columns, x, range(len(x)), width=width, seed=seed)
    return Iterate(x, np.pad(values, (0, width - len(values))), np.full(width, np.inf), 0)


def _deflated(coarse: Graph) -> Graph:
    """The coarse graph with its inflation of eigenvalues roughly undone.

    A step function's energy grows with the rows under each step. Broad modes are thus inflated
    some twenty times and small tight groups hardly at all, and those would crowd them out.
    """
    block = coarse.blocks[0].load()
    inflation = np.maximum(block.mass, 1).astype(np.float32) ** _INFLATION
    smaller = np.minimum(block.csr.entry_rows(inflation), inflation[block.indices])
    return coarse.with_blocks([Held(replace(block, weights=block.weights / smaller))])


def _diffuse(block: GraphBlock, diag: Diagonal, vectors: Values, halo: Iterable) -> Values:
    """An implicit diffusion step, (L + σD)·x = σD·x₀, which spares modes that live on one row."""
    x, volume = extended(block, vectors.x, halo), block.volume
    entries = np.divide(1, diag.inverse, out=np.zeros(len(volume)), where=diag.inverse > 0)
    inertia = _INERTIA * entries.sum() / (volume.sum() or 1) * volume + 1e-30
    ground, inverse = diag.ground + inertia, 1 / (entries + inertia)
    diag = Diagonal(ground.astype(np.float32), inverse.astype(np.float32))
    rhs = vectors.x * inertia.astype(x.dtype)[:, None]
    laplacian.sweep(block, diag, x, rhs, 1)
    laplacian.sweep(block, diag, x, rhs, -1)
    return Values(x[: len(rhs)])


def _fill_columns(vectors: Values, number: int, width: int, seed: int) -> Values:
    """Columns that the coarse levels could not supply start at random."""
    size, known = vectors.x.shape
    noise = generator(seed, "eigenvectors", number).standard_normal((size, width - known))
    return Values(np.hstack([vectors.x, noise], dtype=vectors.x.dtype))


def _narrow(vectors: Values, width: int, dtype: type) -> Values:
    return Values(np.ascontiguousarray(vectors.x[:, :width], dtype))
