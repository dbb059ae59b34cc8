"""Products with L = D − W and Gauss–Seidel sweeps, for a block of vectors at once.

Both sum w·(xᵢ − xⱼ) rather than dᵢxᵢ − Σ w·xⱼ. Differences of a smooth vector are exact, which is
what lets float32 vectors resolve eigenvalues of 10⁻⁸.
"""

import numpy as np

from bigspectral.blocks import Block
from bigspectral.graph.blocked import entry_rows, size_of, volumes
from bigspectral.numerics import simd
from bigspectral.numerics.kernels import njit

#: The number of vectors in a block must be a multiple of this.
WIDTH_STEP = 4
# Entries by which the fetching of vectors runs ahead: about one wait for memory.
_AHEAD = 64


def diagonal(block: Block) -> Block:
    """Per row, `ground` and the `inverse` of L's diagonal, which is 0 for an isolated row."""
    between = np.where(entry_rows(block) == block["indices"], np.float32(0), block["weights"])
    ground = block.get("ground", np.zeros(size_of(block)))
    entries = volumes({**block, "weights": between}) + ground
    inverse = np.divide(1, entries, out=np.zeros(len(entries)), where=entries > 1e-35)
    return {"ground": ground.astype(np.float32), "inverse": inverse.astype(np.float32)}


def product(block: Block, diag: Block, x: np.ndarray) -> np.ndarray:
    """The block's rows of L·x, for x with its halo."""
    out = np.empty((size_of(block), x.shape[1]), x.dtype)
    _apply(block, diag, x, out, 0)
    return out


def sweep(block: Block, diag: Block, x: np.ndarray, b: np.ndarray, direction: int) -> None:
    """One Gauss–Seidel pass on L·x = b, in place, forwards (1) or back (−1). The halo is fixed."""
    _apply(block, diag, x, b, direction)


def _apply(block: Block, diag: Block, x: np.ndarray, b: np.ndarray, direction: int) -> None:
    width = simd.lanes(next(w for w in (16, 12, 8, 4) if x.shape[1] % w == 0))
    matrix = block["indptr"], block["indices"], block["weights"]
    _rows(*matrix, diag["ground"], diag["inverse"], x, b, direction, width)


@njit(nogil=True, cache=True, _nrt=False)
def _rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    ground: np.ndarray,
    inverse: np.ndarray,
    x: np.ndarray,
    b: np.ndarray,
    direction: int,
    width: tuple,
) -> None:
    n_rows, stride = b.shape
    ahead, last = -_AHEAD if direction < 0 else _AHEAD, np.uint64(len(indices) - 1)
    for step in range(n_rows):
        row = n_rows - 1 - step if direction < 0 else step
        column = 0
        while column < stride:
            at = row * stride + column
            own = simd.load(x, at, width)
            total = own * ground[row]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                soon = indices[min(np.uint64(np.int64(entry) + ahead), last)] * stride + column
                simd.prefetch(x, soon)
                simd.prefetch(x, soon + len(width) - 1)
                other = simd.load(x, indices[entry] * stride + column, width)
                total = total + (own - other) * weights[entry]
            if direction == 0:
                simd.store(b, at, total)
            else:
                simd.store(x, at, own + (simd.load(b, at, width) - total) * inverse[row])
            column += len(width)
