import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist

from bigspectral import SpectralEmbedding, build_affinity, find_neighbors
from bigspectral.graph.ordering import locality_order
from tests.problems import exact_neighbors, sheets

X = sheets(400, columns=6)[0]
DISTANCES = cdist(X, X)
INDICES, NEAREST = exact_neighbors(X, 10)
LISTED = np.zeros(DISTANCES.shape, bool)
np.put_along_axis(LISTED, INDICES, True, 1)
EDGES = {
    "nearest_neighbors": LISTED | LISTED.T,
    "mutual_neighbors": LISTED & LISTED.T,
    "epsilon": (DISTANCES <= 2.5) & (DISTANCES > 0),
}
EXACT = {"neighbor_search": "exact"}


def assert_same(W, expected):
    np.testing.assert_allclose(W.toarray(), expected, 1e-4, 1e-12)


@pytest.mark.parametrize("affinity", EDGES)
def test_fixed_weights_follow_their_definitions(route, affinity):
    options = {"affinity": affinity, "epsilon": 2.5, "gamma": 0.1, **EXACT}
    assert_same(build_affinity(X, weights="binary", **options), EDGES[affinity])
    expected = EDGES[affinity] * np.exp(-0.1 * DISTANCES**2)
    assert_same(build_affinity(X, weights="gaussian", **options), expected)


@pytest.mark.parametrize("affinity", EDGES)
def test_automatic_weights_are_symmetric_on_the_same_edges_at_any_scale(route, affinity):
    W = build_affinity(X, affinity=affinity, epsilon=2.5, **EXACT)
    assert (W != W.T).nnz == 0
    assert np.array_equal(W.toarray() > 0, EDGES[affinity])
    assert_same(build_affinity(X * 1e9, affinity=affinity, epsilon=2.5e9, **EXACT), W.toarray())


def test_the_full_graph_has_self_loops(route):
    assert_same(build_affinity(X, affinity="rbf", gamma=0.02), np.exp(-0.02 * DISTANCES**2))


def test_gamma_and_epsilon_come_from_the_distance_to_the_last_neighbour():
    chosen = SpectralEmbedding(affinity="epsilon", weights="gaussian").fit(X).report_.chosen
    assert chosen["gamma"] == pytest.approx(1 / (2 * NEAREST[:, -1].mean() ** 2))
    assert chosen["epsilon"] == pytest.approx(np.quantile(NEAREST[:, -1], 0.95))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_two_stage_functions_give_the_estimators_graph(metric):
    data = np.vstack([X, X[:5]])
    expected = SpectralEmbedding(metric=metric).fit(data).affinity_matrix_.toarray()
    assert_same(build_affinity(find_neighbors(data, metric=metric)), expected)


def test_padded_lists_that_include_the_row_itself_give_the_clean_graph():
    indices = np.column_stack([np.arange(len(X)), INDICES, np.full(len(X), -1)])
    distances = np.column_stack([np.zeros(len(X)), NEAREST, np.zeros(len(X))])
    assert_same(build_affinity((indices, distances)), build_affinity(X).toarray())


@pytest.mark.parametrize("form", [np.asarray, lambda D: csr_array(D * (LISTED | LISTED.T))])
def test_given_distances_give_the_graph_of_the_rows(route, form):
    W = build_affinity(form(DISTANCES), affinity="precomputed_nearest_neighbors")
    assert_same(W, build_affinity(X, **EXACT).toarray())


def test_a_stored_zero_distance_is_a_neighbour_and_the_diagonal_is_not():
    D = csr_array(([0.0, 0, 5, 0, 1, 1], [0, 1, 2, 0, 3, 2], [0, 3, 4, 5, 6]), (4, 4))
    W = build_affinity(D, affinity="precomputed_nearest_neighbors", n_neighbors=1, weights="binary")
    assert W.toarray().tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_a_given_affinity_is_kept_whatever_its_form(route, scale):
    W = random_array((300, 300), density=0.03, rng=0, format="csr")
    W = (W + W.T) * scale
    W.data[W.data < 0.1 * scale] = 0
    order = np.lexsort((-W.indices, np.repeat(np.arange(300), np.diff(W.indptr))))
    odd = csr_array((W.data[order], W.indices[order].astype("i8"), W.indptr.astype("i8")), W.shape)
    before = odd.indices.copy()
    assert_same(build_affinity(odd, affinity="precomputed") / scale, W.toarray() / scale)
    assert np.array_equal(odd.indices, before)


def test_an_asymmetric_affinity_is_averaged_with_a_warning(route):
    W = random_array((200, 200), density=0.05, rng=0, format="csr")
    with pytest.warns(UserWarning, match="not symmetric"):
        assert_same(build_affinity(W, affinity="precomputed"), (W + W.T).toarray() / 2)


def test_locality_order_brings_the_ends_of_a_shuffled_ring_together():
    ring = np.random.default_rng(0).permutation(5000).astype(np.int32)
    links = np.empty((5000, 2), np.int32)
    links[ring] = np.column_stack([np.roll(ring, 1), np.roll(ring, -1)])
    order = locality_order(links)
    assert np.array_equal(np.sort(order), np.arange(5000))
    blocks = np.argsort(order) // 500
    assert (blocks[links] != blocks[:, None]).mean() < 0.02
