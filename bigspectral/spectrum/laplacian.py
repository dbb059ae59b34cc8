"""Products with L = D − W and Gauss–Seidel sweeps, for a block of vectors at once.

Both sum w·(xᵢ − xⱼ) rather than dᵢxᵢ − Σ w·xⱼ. Differences of a smooth vector are exact, which is
what lets float32 vectors resolve eigenvalues of 10⁻⁸.
"""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.numerics import simd
from bigspectral.numerics.kernels import njit

#: The number of vectors in a block must be a multiple of this.
WIDTH_STEP = 4
# Entries by which the fetching of vectors runs ahead: about one wait for memory.
_AHEAD = 64


@dataclass(frozen=True)
class Diagonal(Block):
    #: What regularisation added to each entry of L's diagonal.
    ground: np.ndarray
    #: One over each entry; 0 for an isolated row.
    inverse: np.ndarray


def diagonal(block: GraphBlock) -> Diagonal:

    between = np.where(block.csr.entry_rows() == block.indices, np.float32(0), block.weights)
    ground = block.ground_or_zero
    entries = block.csr._replace(weights=between).degrees() + ground
    inverse = np.divide(1, entries, out=np.zeros(len(entries)), where=entries > 1e-35)
    return Diagonal(ground.astype(np.float32), inverse.astype(np.float32))


def product(block: GraphBlock, diag: Diagonal, x: np.ndarray) -> np.ndarray:
    """The block's rows of L·x, for x with its halo."""
    out = np.empty((block.n_rows, x.shape[1]), x.dtype)
    _apply(block, diag, x, out, 0)
    return out


def sweep(block: GraphBlock, diag: Diagonal, x: np.ndarray, b: np.ndarray, direction: int) -> None:
    """One Gauss–Seidel pass on L·x = b, in place, forwards (1) or back (−1). The halo is fixed."""
    _apply(block, diag, x, b, direction)


def _apply(block: GraphBlock, diag: Diagonal, x: np.ndarray, b: np.ndarray, direction: int) -> None:
    width = simd.lanes(next(w for w in (16, 12, 8, 4) if x.shape[1] % w == 0))
    _rows(block.csr, diag.ground, diag.inverse, x, b, direction, width)


@njit(nogil=True, cache=True, _nrt=False)
def _rows(
    csr: Csr,
    ground: np.ndarray,
    inverse: np.ndarray,
    x: np.ndarray,
    b: np.ndarray,
    direction: int,
    width: tuple[int, ...],
) -> None:
    (indptr, indices, weights), (n_rows, stride) = csr, b.shape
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
