import numpy as np
import pytest
from scipy.sparse import csr_array

from bigspectral.neighbors import pca


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [4, 200])
def test_very_wide_sparse_rows_give_the_axes_of_a_dense_svd(monkeypatch, seed, n):
    monkeypatch.setattr(pca, "VERY_WIDE", 300)
    rng = np.random.default_rng(seed)
    topics = 5 * (rng.random((4, 600)) < 0.05)
    rows = (topics[np.arange(n) % 4] + (rng.random((n, 600)) < 0.02)).astype(np.float32)
    variances, axes, _ = pca.principal_axes(csr_array(rows), 3, rng)
    _, values, expected = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(variances, values[:3] ** 2 / n, rtol=1e-3)
    np.testing.assert_allclose(np.abs(expected[:3] @ axes), np.eye(3), atol=0.02)
