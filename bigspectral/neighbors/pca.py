"""Principal components of a sample."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lu
from scipy.sparse import csr_array

from bigspectral.inputs.rows import Chunk

# Up to this side, a dense solve is as quick as iterating.
_DIRECT = 256
# Under this many rows, their inner products cost less than passes over wider rows do.
_FEW_ROWS = 1000
# Subspace iteration needs few passes if it carries some more vectors than are wanted.
_SPARE = 12
_ITERATIONS = 3
# Very wide rows meet the basis in parts, since each product is as long as a row.
_COLUMN_BATCHES = 8
#: More columns than this far outnumber the rows of a sample.
VERY_WIDE = 50_000


class Components(NamedTuple):
    """The largest variances, their axes as columns, and the variance of all directions."""

    variances: np.ndarray
    axes: np.ndarray
    total: float

    def count_for(self, share: float) -> int:
        """How many keep this share of the total; one more than there are if they all fall short."""
        return 1 + int(np.searchsorted(np.cumsum(self.variances), share * self.total))


def principal_axes(sample: Chunk, count: int, rng: np.random.Generator) -> Components:
    """At most `count` components. A sparse sample stays sparse."""
    n, d = sample.shape
    if isinstance(sample, np.ndarray):
        sample = sample - sample.mean(axis=0)
        mean, total = np.zeros(d, np.float32), float(np.einsum("ij,ij->i", sample, sample).sum())
    else:
        mean = sample.mean(axis=0).astype(np.float32)
        total = float(np.square(sample.data, dtype=np.float64).sum() - n * mean @ mean)
    if d <= _DIRECT:
        dense = sample.toarray() - mean if isinstance(sample, csr_array) else sample
        dense = dense.astype(np.float64)
        variances, axes = eigh(dense.T @ dense, check_finite=False, driver="evd")
    elif n < min(d, _FEW_ROWS) and isinstance(sample, np.ndarray):
        products, width = sample @ sample.T, count + _SPARE
        if n <= 2 * width:
            variances, left = eigh(products.astype(np.float64), check_finite=False, driver="evd")
        else:
            variances, left = _subspace_iteration(products.__matmul__, n, width, rng)
        real = variances > 1e-6 * variances[-1]
        variances, left = variances[real], left[:, real] / np.sqrt(variances[real])
        axes = sample.T @ left.astype(np.float32)
    elif d > VERY_WIDE and isinstance(sample, csr_array) and total > 0:
        variances, axes = _from_rows(sample, count, rng)
        return Components(variances / n, axes, total / n)
    else:
        variances, axes = _from_columns(sample, mean, min(count + _SPARE, n, d), rng)
    keep = slice(None, -count - 1, -1)
    axes = axes[:, keep].astype(np.float32)
    return Components(np.maximum(variances[keep], 0) / n, axes, total / n)


def _from_columns(
    sample: Chunk, mean: np.ndarray, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    n, d = sample.shape
    is_cheap = isinstance(sample, np.ndarray) and d <= min(n, 16 * width)
    scatter = sample.T @ sample if is_cheap else None

    def times(basis: np.ndarray) -> np.ndarray:
        if scatter is not None:
            return scatter @ basis
        return sample.T @ (sample @ basis) - n * np.outer(mean, mean @ basis)

    return _subspace_iteration(times, d, width, rng)


def _from_rows(
    sample: csr_array, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """By the rows' inner products, so that only the axes themselves are as long as a row."""
    n = sample.shape[0]

    def times(basis: np.ndarray) -> np.ndarray:
        parts = np.array_split(basis - basis.mean(axis=0), _COLUMN_BATCHES, axis=1)
        products = np.hstack([sample @ (sample.T @ part) for part in parts])
        return products - products.mean(axis=0)

    variances, left = _subspace_iteration(times, n, min(count + _SPARE, n - 1), rng)
    keep = np.flatnonzero(variances >= 1e-6 * variances[-1])[: -count - 1 : -1]
    left = (left - left.mean(axis=0))[:, keep] / np.sqrt(variances[keep])
    return variances[keep], sample.T @ left.astype(np.float32)


def _subspace_iteration(
    times: Callable[[np.ndarray], np.ndarray], size: int, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    basis = rng.standard_normal((size, width), np.float32)
    for _ in range(_ITERATIONS):
        basis = lu(times(basis), permute_l=True, check_finite=False)[0]
    wide = basis.astype(np.float64)
    variances, mix = eigh(wide.T @ times(basis), wide.T @ wide, check_finite=False)
    return variances, wide @ mix
