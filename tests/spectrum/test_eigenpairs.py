import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import block_diag, csr_array, diags_array, random_array
from scipy.sparse.linalg import eigsh
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from bigspectral import SpectralEmbedding, build_affinity, smallest_eigenpairs
from bigspectral.spectrum import solver
from tests.problems import chained_cliques, dense_eigenvalues, sheets, undirected


def check(W, count, expected=None, tolerance=0.01, **options):
    found = smallest_eigenpairs(W, count, random_state=0, eigen_tol=tolerance, **options)
    if expected is None:
        expected = dense_eigenvalues(W, count, options.get("regularization", 0))
    np.testing.assert_allclose(found.eigenvalues, expected, tolerance, 1e-12)
    assert found.converged
    return found


def test_pairs_solve_the_problem_with_unit_length_and_fixed_signs(route):
    W = build_affinity(make_moons(1500, noise=0.12, random_state=0)[0])
    found, degrees = check(W, 6), W.sum(axis=1)[:, None]
    V = found.eigenvectors
    residuals = np.linalg.norm(degrees * V * (1 - found.eigenvalues) - W @ V, axis=0)
    np.testing.assert_allclose(found.residuals, residuals, 0.02, 1e-7)
    np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1, 1e-5)
    assert (V[np.abs(V).argmax(axis=0), range(6)] > 0).all()
    overlap = V.T @ (degrees * V)
    np.testing.assert_allclose(overlap / overlap.diagonal(), np.eye(6), atol=1e-4)


@pytest.mark.parametrize("n", [20, 2000])
def test_a_ring_has_its_repeated_eigenvalues(route, n):
    ring = undirected(np.arange(n), (np.arange(n) + 1) % n, 1, n)
    check(ring, 7, 1 - np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2, 3, 3]) / n))


def test_a_chain_with_weights_over_six_orders_of_magnitude(route):
    weights = 10 ** np.random.default_rng(0).uniform(-6, 0, 4999)
    W = undirected(np.arange(4999), np.arange(1, 5000), weights, 5000)
    root = np.sqrt(W.sum(axis=1))
    off = -weights / root[1:] / root[:-1]
    check(W, 6, eigh_tridiagonal(np.ones(5000), off, True, "i", (0, 5)))


@pytest.mark.parametrize(
    ("count", "link", "wanted"), [(6, 1e-3, 5), (20, 1e-12, 22), (20, 1e-6, 22)]
)
def test_weakly_linked_blobs_keep_every_small_eigenvalue(route, count, link, wanted):
    check(chained_cliques(count, 120 if count == 6 else 40, link)[0], wanted)


@given(st.integers(0, 999))
def test_a_random_affinity_converges(seed):
    W = random_array((650, 650), density=0.05, rng=seed)
    check(W + W.T, 5)


def test_very_uneven_degrees_leave_the_first_vector_constant(route):
    rng = np.random.default_rng(0)
    hubs = (np.arange(1, 1500) * rng.random(1499) ** 4).astype(int)
    W = undirected(np.arange(1, 1500), hubs, 10 ** rng.uniform(-1, 2, 1499), 1500)
    np.testing.assert_allclose(check(W, 4).eigenvectors[:, 0], 1500**-0.5, 1e-5)


def test_a_star_has_nothing_to_coarsen(route):
    check(undirected(np.zeros(999, int), np.arange(1, 1000), 1, 1000), 4, [0, 1, 1, 1])


@pytest.mark.parametrize("tau", [0, 0.5])
@pytest.mark.parametrize("count", [3, 9])
def test_components_and_isolated_rows(route, count, tau):
    parts = [build_affinity(sheets(n, n_clusters=1, seed=n)[0]) for n in (500, 300, 30)]
    W = csr_array(block_diag([*parts, csr_array((2, 2))]))
    V = check(W, count, regularization=tau).eigenvectors
    assert np.linalg.matrix_rank(V, 1e-4) == count


def test_a_tight_tolerance_is_met():
    check(build_affinity(sheets(900, n_clusters=1)[0]), 5, tolerance=1e-9)


def test_a_miss_warns_and_is_reported(monkeypatch):
    monkeypatch.setattr(solver, "_ROUND", 1)
    monkeypatch.setattr(solver, "_MAX_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="relative error"):
        model = SpectralEmbedding(5, eigen_tol=1e-9).fit(sheets(900, n_clusters=1)[0])
    assert not model.report_.converged


def test_tiny_eigenvalues_of_many_points_in_the_plane_match_shift_invert():
    model = SpectralEmbedding(5, random_state=0).fit(
        make_moons(200_000, noise=0.1, random_state=0)[0]
    )
    W = model.affinity_matrix_
    D = diags_array(W.sum(axis=1))
    expected = np.sort(eigsh((D - W).tocsc(), 5, D.tocsc(), sigma=-1e-7, tol=1e-6)[0])
    assert expected[1] < 1e-5
    np.testing.assert_allclose(model.eigenvalues_, expected, 0.01, 1e-12)
