"""LOBPCG for L·v = λ·D·v on row blocks. Only small float64 Gram matrices leave the blocks.

X holds the current vectors, P the previous step and W the preconditioned residuals. L·X is
recomputed each iteration rather than updated: that halves the memory and cannot drift.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from bigspectral.blocks import Blocks, Values, drained
from bigspectral.graph.blocked import extended
from bigspectral.graph.components import Components, Membership
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.numerics.groups import group_sums
from bigspectral.spectrum import laplacian
from bigspectral.spectrum.laplacian import Diagonal
from bigspectral.spectrum.multigrid import Multigrid

#: Eigenvalues under this count as zero.
ZERO = 1e-12

# Rows per dense product: they stay in cache, and float32 sums stay short.
_BATCH = 2048
# How far rᵀM⁻¹r may understate the error, M being only roughly L.
_SAFETY = 2.0
# Eigenvalues within this share of one another count as this far apart: mixing them costs little.
_NEAR = 0.25
# The preconditioner treats coarse modes as no lower than this share of a vector's own eigenvalue.
# Magnifying far lower ones, which X already spans, would leave only rounding for the rest.
_FLOOR = 0.01


@dataclass(frozen=True)
class Iterate:
    """Approximate eigenpairs, with D-orthonormal vectors."""

    vectors: Blocks[Values]
    values: np.ndarray
    #: Estimated relative errors of the values.
    errors: np.ndarray
    iterations: int


@dataclass(frozen=True)
class _Products(Values):
    """A block's share of basisᵀ·L·v and basisᵀ·D·v, and of the sum of D·v over each component.

    `x` is D·v or, for the current vectors, their residual.
    """

    stiffness: np.ndarray
    overlap: np.ndarray
    sums: np.ndarray


class _Gram(NamedTuple):
    """The small arrays of `_Products`, which are added up over the blocks."""

    stiffness: np.ndarray
    overlap: np.ndarray
    sums: np.ndarray


class _Step(NamedTuple):
    #: Of the current vectors, and of the preconditioned residuals.
    old: _Gram | None
    new: _Gram
    #: Per vector, the residual times its preconditioned form.
    energy: np.ndarray
    #: The machine epsilon of the vectors' type.
    resolution: float


def iterate(
    grid: Multigrid,
    null: Components | None,
    start: Iterate,
    wanted: int,
    tolerance: float,
    steps: int,
) -> Iterate:
    """At most `steps` iterations, until the first `wanted` values are within the tolerance.

    The vectors are kept D-orthogonal to the indicators of the `null` components. It empties
    those of `start`, whose room the next need.
    """
    engine = grid.engine
    graph = grid.levels[0].fine
    x, values, errors = list(drained(start.vectors)), start.values, start.errors
    width, n_null = len(values), len(null.volumes) if null else 0
    owners: Sequence = null.blocks if null else [None] * len(x)
    basis = [x]
    stiffness, overlap = np.zeros((2, width, width))
    sums = np.zeros((n_null, width))
    done, fall = 0, np.full(width, np.inf)
    while done < steps and errors[:wanted].max() > tolerance:
        residual: Blocks = engine.map(
            _residual, *grid.operands(x, 0), owners, *basis[1:], values=values, n_null=n_null
        )
        w = grid.solve(residual, _FLOOR * values)
        parts = engine.collect(
            _new_products, *grid.operands(w, 0), owners, residual, *basis, n_null=n_null
        )
        old, new = _total([part.old for part in parts]), _total([part.new for part in parts])
        del residual
        for whole, columns in ((stiffness, old.stiffness), (overlap, old.overlap)):
            whole[:, :width] = columns
            whole[:width] = columns.T
        sums[:, :width] = old.sums
        stiffness, overlap = (
            _bordered(stiffness, new.stiffness),
            _bordered(overlap, new.overlap),
        )
        sums = np.hstack([sums, new.sums])
        means = sums / null.volumes[:, None] if null else sums
        overlap -= sums.T @ means
        previous = values
        values, mix = _rayleigh_ritz(stiffness, overlap, width, parts[0].resolution)
        basis = [
            engine.map(_combine, graph.blocks, owners, *basis, w, mix=half, means=means @ half)
            for half in (mix[:, :width], mix[:, width:])
            if half.size
        ]
        x = basis[0]
        del w
        stiffness, overlap = mix.T @ stiffness @ mix, mix.T @ overlap @ mix
        sums = np.zeros((n_null, len(overlap)))
        before, fall = fall, np.maximum(previous - values, 0)
        errors = _errors(
            values, fall, before, np.abs(np.sum([part.energy for part in parts], axis=0))
        )
        done += 1
    return Iterate(x, values, errors, start.iterations + done)


def best_combinations(
    grid: Multigrid, x: Blocks[Values], width: int
) -> tuple[Blocks[Values], np.ndarray]:
    """The smallest Ritz pairs in the span of x: `width` of them, if it has that many."""
    graph = grid.levels[0].fine
    engine, nobody = grid.engine, [None] * len(x)
    parts = engine.collect(_new_products, *grid.operands(x, 0), nobody, x, n_null=0)
    products = _total([part.new for part in parts])
    white = _whitening(products.overlap, parts[0].resolution, 0)
    values, ritz = np.linalg.eigh(white.T @ products.stiffness @ white)
    mix = white @ ritz[:, :width]
    return engine.map(_combine, graph.blocks, nobody, x, mix=mix, means=mix[:0]), values[:width]


def _total(parts: list[_Gram]) -> _Gram:
    return _Gram(*(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True)))


def _whitening(overlap: np.ndarray, resolution: float, at_least: int) -> np.ndarray:
    """A mix that makes a basis D-orthonormal.

    Directions that rounding has made dependent are dropped, so no factorisation can fail.
    """
    norms = np.sqrt(np.abs(overlap.diagonal()))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    spread, axes = eigh(overlap * scale * scale[:, None], check_finite=False, driver="evd")
    keep = spread > resolution**0.72
    keep[len(keep) - at_least :] = True
    return scale[:, None] * axes[:, keep] / np.sqrt(np.maximum(spread[keep], resolution))


def _errors(
    values: np.ndarray, fall: np.ndarray, before: np.ndarray, energy: np.ndarray
) -> np.ndarray:
    """Relative errors before the last step, which bound those after it.

    With e = rᵀL⁻¹r / λ the error is under √e, and under e over the relative gap to the
    eigenvalues outside the block. A poor preconditioner understates e, but then the last two
    falls show slow convergence, and their geometric series is the estimate.
    """
    rate = np.minimum(fall / np.maximum(before, 1e-300), 0.95)
    scale = np.maximum(values, ZERO)
    energy = _SAFETY * energy / scale
    gap = np.maximum(1 - values / scale[-1], _NEAR)
    estimate = np.maximum(np.minimum(np.sqrt(energy), energy / gap), fall / (1 - rate) / scale)
    return np.where(values < ZERO, 0, estimate)


def _rayleigh_ritz(
    stiffness: np.ndarray, overlap: np.ndarray, width: int, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """The smallest Ritz values, and the mix of the basis that gives the next X and then P."""
    white = _whitening(overlap, resolution, width)
    values, ritz = eigh(white.T @ stiffness @ white, check_finite=False, driver="evd")
    # P spans what the old X has outside the new one.
    rest = ritz[:, width:]
    step = rest @ np.linalg.qr(rest.T @ white.T @ overlap[:, :width])[0]
    return np.maximum(values[:width], 0), white @ np.hstack([ritz[:, :width], step])


def _bordered(square: np.ndarray, columns: np.ndarray) -> np.ndarray:
    whole = np.block([[square, columns[: len(square)]], [columns.T]])
    return (whole + whole.T) / 2


def _products(
    block: GraphBlock,
    owner: Membership | None,
    n_null: int,
    basis: list[np.ndarray],
    x: np.ndarray,
    lx: np.ndarray,
) -> _Products:

    dx = x * block.volume.astype(x.dtype)[:, None]
    stiffness, overlap = ([np.zeros((b.shape[1], x.shape[1])) for b in basis] for _ in range(2))
    for start in range(0, len(x), _BATCH):
        rows = slice(start, start + _BATCH)
        for b, first, second in zip(basis, stiffness, overlap, strict=True):
            first += b[rows].T @ lx[rows]
            second += b[rows].T @ dx[rows]
    sums = group_sums(dx, owner.component, n_null) if owner else np.zeros((0, x.shape[1]))
    return _Products(dx, np.vstack(stiffness), np.vstack(overlap), sums)


def _residual(
    block: GraphBlock,
    diag: Diagonal,
    vectors: Values,
    halo: Iterable,
    owner: Membership | None,
    *step: Values,
    values: np.ndarray,
    n_null: int,
) -> _Products:
    x = vectors.x
    lx = laplacian.product(block, diag, extended(block, x, halo))
    out = _products(block, owner, n_null, [x, *(p.x for p in step)], x, lx)
    out.x[:] *= -values.astype(x.dtype)
    out.x[:] += lx
    return out


def _new_products(
    block: GraphBlock,
    diag: Diagonal,
    vectors: Values,
    halo: Iterable,
    owner: Membership | None,
    residual: Values,
    *basis: Values,
    n_null: int,
) -> _Step:
    w = vectors.x
    lw = laplacian.product(block, diag, extended(block, w, halo))
    out = _products(block, owner, n_null, [*(b.x for b in basis), w], w, lw)
    old = None
    if isinstance(residual, _Products):
        # The residual step's products travel with these, which saves a cluster three round trips.
        old = _Gram(residual.stiffness.copy(), residual.overlap.copy(), residual.sums.copy())
    energy = np.einsum("ij,ij->j", w, residual.x).astype(np.float64)
    new = _Gram(out.stiffness, out.overlap, out.sums)
    return _Step(old, new, energy, float(np.finfo(w.dtype).eps))


def _combine(
    block: GraphBlock, owner: Membership | None, *basis: Values, mix: np.ndarray, means: np.ndarray
) -> Values:
    parts = [b.x for b in basis]
    mix, means = mix.astype(parts[0].dtype), means.astype(parts[0].dtype)
    mixes = np.split(mix, np.cumsum([part.shape[1] for part in parts])[:-1])
    out = np.empty((len(parts[0]), mix.shape[1]), mix.dtype)
    for start in range(0, len(out), _BATCH):
        rows = slice(start, start + _BATCH)
        np.matmul(parts[0][rows], mixes[0], out=out[rows])
        for part, weights in zip(parts[1:], mixes[1:], strict=True):
            out[rows] += part[rows] @ weights
        if owner:
            out[rows] -= means.take(owner.component[rows], axis=0)
    return Values(out)
