"""The direct eigensolver, for the coarsest level and for small graphs."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import HERE
from bigspectral.graph.blocked import Graph
from bigspectral.numerics.dense_eigen import lowest_pairs


def dense_eigenpairs(graph: Graph, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The smallest pairs of L·v = λ·D·v for a gathered graph, less the components' null vectors."""
    block = graph.blocks[0].load()
    matrix = graph.to_csr(HERE)
    laplacian = -matrix.toarray().astype(np.float64)
    np.fill_diagonal(laplacian, 0)
    np.fill_diagonal(laplacian, block.ground_or_zero - laplacian.sum(axis=1))
    root = np.sqrt(np.where(block.volume > 0, block.volume, 1))
    laplacian /= root * root[:, None]
    n_null = 0
    if block.ground is None and graph.n_rows:
        # Lifting the null vectors above the spectrum, which ends at 2, keeps them from mixing
        # with eigenvalues that are tiny but real.
        n_null, labels = connected_components(matrix, directed=False)
        null = root / np.sqrt(np.bincount(labels, root**2))[labels]
        laplacian += 3 * (labels == labels[:, None]) * null * null[:, None]
    wanted = min(graph.n_rows - n_null, graph.n_rows if count is None else count)
    if wanted < 1:
        return np.empty(0), np.empty((graph.n_rows, 0))
    if 4 * wanted < graph.n_rows:
        values, vectors = lowest_pairs(laplacian, None, 0, wanted)
    else:
        values, vectors = eigh(laplacian, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(values[:wanted], 0), vectors[:, :wanted] / root[:, None]
