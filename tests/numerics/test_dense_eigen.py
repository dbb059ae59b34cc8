import numpy as np
import pytest
from scipy.linalg import LinAlgError, eigh

from bigspectral.numerics import dense_eigen


@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize("mass", [None, 0.01])
def test_a_clique_has_one_repeated_eigenvalue_even_if_the_subset_stalls(monkeypatch, stalls, mass):
    def solver(*matrices, **options):
        if stalls and "subset_by_index" in options:
            raise LinAlgError
        return eigh(*matrices, **options)

    monkeypatch.setattr(dense_eigen, "eigh", solver)
    L = 9 * np.eye(9) - 1
    values, vectors = dense_eigen.lowest_pairs(L, mass and mass * np.eye(9), 1, 4)
    np.testing.assert_allclose(values, [9 / (mass or 1)] * 3)
    np.testing.assert_allclose((mass or 1) * vectors.T @ vectors, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(L @ vectors, 9 * vectors, atol=1e-10)
