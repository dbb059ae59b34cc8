"""The smallest non-trivial eigenpairs of any graph: directly if small, else by LOBPCG."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigspectral.blocks import HERE, Block, Blocks, Engine, Held
from bigspectral.multilevel import laplacian
from bigspectral.multilevel.components import Components, find_components
from bigspectral.multilevel.contraction import Contraction
from bigspectral.multilevel.cycle import Multigrid
from bigspectral.multilevel.dense import dense_eigenpairs
from bigspectral.multilevel.graph import Graph, extended
from bigspectral.multilevel.hierarchy import coarsen
from bigspectral.multilevel.lobpcg import Iterate, iterate
from bigspectral.numerics.seeds import generator

#: Hierarchies end at this many rows, where a dense solve takes a few milliseconds.
COARSEST_ROWS = 300

# LOBPCG restarts, and can be checkpointed, after this many iterations.
_ROUND = 15
_MAX_ROUNDS = 30
# Past these limits, or after two rounds without convergence, float32 vectors are not enough.
_SINGLE_TOLERANCE = 1e-4
_SINGLE_VALUE = 1e-9

Checkpoint = Callable[[str, Callable[[], Any]], Any]


def block_width(count: int) -> int:
    """Vectors iterated for `count` wanted ones; the spare ones widen the gap that sets the pace."""
    width = count + max(2, count // 8)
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
    checkpoint: Checkpoint = lambda _, compute: compute(),
) -> Iterate:
    """At least `count` pairs of L·v = λ·D·v, or all there are, apart from the null vectors.

    `levels` is the graph's hierarchy, and `null` its components unless it is regularised.
    """
    width = block_width(count)
    n_free = graph.n_rows - (len(null.masses) if null else 0)
    if not levels or n_free < 5 * width:
        values, vectors = dense_eigenpairs(graph.gather(engine), count)
        errors = np.where(values > 1e-12, 1e-15 / np.maximum(values, 1e-12), 0)
        return Iterate(graph.split(x=vectors), values, errors, 0)
    # A level with too few rows for the block would give a poor start.
    while (
        len(levels) > 1
        and levels[-1].coarse.n_rows < 2 * width
        and levels[-1].fine.gathered
        and levels[-1].fine.n_rows < 16 * width
    ):
        levels = levels[:-1]
    grid = Multigrid.of(engine, levels)
    state: Iterate | None = None

    def advance(state: Iterate | None, number: int) -> Iterate:
        smallest = (grid.coarse_values if state is None else state.values).min(initial=1)
        single = tolerance >= _SINGLE_TOLERANCE and smallest > _SINGLE_VALUE and number < 2
        dtype = np.float32 if single else np.float64
        if state is None:
            state = _start(grid, width, dtype, seed)
        else:
            state = replace(
                state, vectors=graph.runner(engine).map(_convert, state.vectors, dtype=dtype)
            )
        return iterate(grid, null, state, count, tolerance, _ROUND)

    for number in range(_MAX_ROUNDS):
        before = state
        state = checkpoint(f"round{number}", partial(advance, state, number))
        stuck = (
            number > 2 and before is not None and np.allclose(before.values, state.values, 1e-13, 0)
        )
        if stuck or state.errors[:count].max() <= tolerance:
            break
    assert state is not None
    return state


def eigenpairs_in_memory(
    graph: Graph, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`solve` for a gathered graph, as values and D-orthonormal columns."""
    null = None if "ground" in graph.blocks[0].load() else find_components(HERE, graph)
    found = solve(HERE, graph, coarsen(HERE, graph, COARSEST_ROWS), null, count, tolerance, seed)
    return found.values[:count], found.vectors[0].load()["x"][:, :count]


def _start(grid: Multigrid, width: int, dtype: type, seed: int) -> Iterate:
    """The coarsest level's eigenvectors, smoothed on the way up."""
    known = min(width, len(grid.coarse_values))
    vectors = np.zeros((len(grid.coarse_vectors), width), dtype)
    vectors[:, :known] = grid.coarse_vectors[:, :known]
    x: Blocks = [Held({"x": vectors})]
    for depth in reversed(range(len(grid.levels))):
        engine = grid.levels[depth].fine.runner(grid.engine)
        x = grid.prolong(x, depth)
        # Spare columns start at random, to catch what the coarse levels cannot represent.
        n_random = max(1, width - known) if depth == 0 else 0
        x = engine.map(
            _relax, *grid.operands(x, depth), range(len(x)), n_random=n_random, seed=seed
        )
    return Iterate(x, np.zeros(width), np.full(width, np.inf), 0)


def _relax(
    block: Block, diag: Block, vectors: Block, halo: Iterable, number: int, n_random: int, seed: int
) -> Block:
    size = len(vectors["x"])
    x = extended(block, vectors["x"], halo)
    before = x[:size].copy()
    nothing = np.zeros_like(before)
    laplacian.sweep(block, diag, x, nothing, 1)
    laplacian.sweep(block, diag, x, nothing, -1)
    # A trace of the unsmoothed vector keeps the columns independent where smoothing erases them.
    before *= 1e-3
    before += x[:size]
    if n_random:
        noise = generator(seed, "eigenvectors", number).standard_normal(
            (size, n_random), np.float32
        )
        before[:, -n_random:] = noise * np.sqrt(diag["inverse"])[:, None]
    return {"x": before}


def _convert(vectors: Block, dtype: type) -> Block:
    return {"x": vectors["x"].astype(dtype, copy=False)}
