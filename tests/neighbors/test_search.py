import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, hstack, random_array

from bigspectral import SpectralEmbedding, build_affinity, find_neighbors
from tests.problems import blobs, exact_neighbors, sheets


def recall(found, truth):
    return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()


@given(st.integers(2, 700), st.integers(1, 40), st.integers(1, 20), st.integers(0, 99))
def test_exact_search_equals_brute_force(n, columns, k, seed):
    X = np.random.default_rng(seed).normal(size=(n, columns))
    found = find_neighbors(X, k, neighbor_search="exact", projection=None)
    np.testing.assert_allclose(found.distances, exact_neighbors(X, min(k, n - 1))[1], 1e-4, 1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("method", ["auto", "exact", "nndescent"])
def test_every_search_meets_its_recall_and_reports_it(route, method, metric):
    X = sheets()[0]
    options = {"neighbor_search": method, "metric": metric, "projection": None, "random_state": 0}
    found, (indices, distances) = find_neighbors(X, **options), exact_neighbors(X, 10, metric)
    assert recall(found.indices, indices) >= (0.9999 if method == "exact" else 0.95)
    assert found.recall == pytest.approx(recall(found.indices, indices), abs=0.02)
    same = found.indices == indices
    np.testing.assert_allclose(found.distances[same], distances[same], 1e-3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_recall_is_reported_in_all_columns_and_among_the_components(route, form, metric):
    X = np.random.default_rng(0).normal(size=(600, 70)) * 0.9 ** np.arange(70)
    options = {"metric": metric, "projection": 8, "random_state": 0}
    found = find_neighbors(form(X), **options)
    expected = recall(found.indices, exact_neighbors(X, 10, metric)[0])
    assert expected < 0.7 and found.recall == pytest.approx(expected, abs=0.05)
    report = SpectralEmbedding(1, n_neighbors=10, **options).fit(form(X)).report_
    assert report.neighbor_recall == found.recall and report.projected_recall > 0.93
    assert "in all columns" in repr(report)


def test_tight_clusters_far_apart_keep_their_neighbours(route):
    X, y = blobs((400, 400), spread=1.0)
    X[:, 0] += 1e4 * y
    assert recall(find_neighbors(X, random_state=0).indices, exact_neighbors(X, 10)[0]) > 0.95


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_sparse_rows_are_searched_as_they_are(metric):
    X = random_array((300, 2000), density=0.05, rng=0, format="csr")
    found = find_neighbors(X, 5, metric=metric, projection=None)
    np.testing.assert_allclose(found.distances, exact_neighbors(X.toarray(), 5, metric)[1], 1e-4)


def test_other_metrics_are_searched_in_memory():
    X = sheets(300)[0]
    found = find_neighbors(X, 5, metric="manhattan")
    np.testing.assert_allclose(found.distances, exact_neighbors(X, 5, "cityblock")[1], 1e-4)


def test_a_metric_that_is_undefined_for_the_rows_is_refused():
    with pytest.raises(ValueError, match="'hellinger' is undefined"):
        find_neighbors(sheets(50)[0], metric="hellinger")


def test_a_copy_lists_its_original_and_then_the_originals_neighbours():
    found = find_neighbors(np.array([[0.0], [1], [3], [0]]), 2)
    assert found.indices.tolist() == [[1, 2], [0, 2], [1, 0], [0, 1]]
    assert found.originals.tolist() == [-1, -1, -1, 0]


def test_projection_matches_exact_principal_components():
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(900, 400))
        * 0.9 ** np.arange(400)
        @ np.linalg.qr(rng.normal(size=(400, 400)))[0]
    )
    scores = (X - X.mean(axis=0)) @ np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:8].T
    gaps = scores[find_neighbors(X, projection=8).indices] - scores[:, None]
    np.testing.assert_allclose(
        np.sort(np.linalg.norm(gaps, axis=2)), exact_neighbors(scores, 10)[1], 0.01
    )


def test_a_floor_of_noise_columns_is_dropped_but_flat_structure_is_not():
    def axes(X):
        return SpectralEmbedding(random_state=0).fit(X).report_.chosen["projection"]

    rng = np.random.default_rng(0)
    assert axes(np.hstack([blobs(columns=1)[0], rng.normal(size=(450, 40))])) == 1
    corners = 10 * np.eye(30)[rng.integers(30, size=3000)] + rng.normal(size=(3000, 30))
    assert axes(np.hstack([20 * rng.normal(size=(3000, 1)), corners])) is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_wide_rows_are_projected_only_if_that_drops_little_or_noise(form, seed):
    def axes(X):
        return SpectralEmbedding(1, random_state=0).fit(form(X)).report_.chosen["projection"]

    rng = np.random.default_rng(seed)
    scales = np.arange(1, 301) ** -0.25
    topics = rng.normal(size=(200, 300))[np.arange(800) % 200] * scales
    assert axes(topics + 0.5 * rng.normal(size=topics.shape) * scales) is None
    assert axes(topics * scales**3 + 1e-3 * rng.laplace(size=topics.shape)) == 50
    # Heavy tails are no flat floor, yet they are independent from row to row.
    assert axes(4 * topics[np.arange(800) % 5] + rng.laplace(size=topics.shape)) == 50


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_groups", [1, 8])
def test_clusters_too_many_to_show_in_the_variances_are_not_projected_away(n_groups, seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(n_groups, 100))[np.arange(4000) % n_groups]
    centers = 3 * centers + rng.normal(size=centers.shape)
    X = centers[rng.integers(4000, size=1000)] + 0.3 * rng.normal(size=(1000, 100))
    assert SpectralEmbedding(1, random_state=0).fit(X).report_.chosen["projection"] is None


@pytest.mark.parametrize(("n", "expected"), [(500, 10), (501, 15), (50_000, 15), (50_001, 10)])
def test_the_number_of_neighbours_follows_the_number_of_rows(n, expected):
    X = np.random.default_rng(0).random((n, 2))
    assert np.diff(build_affinity(X).indptr).min() == expected


@pytest.mark.parametrize("seed", range(3))
def test_texts_of_rare_words_find_neighbours_of_their_own_topic(seed):
    """Principal axes keep little of such a row, whose direction must then count, not its length."""
    rng, topics = np.random.default_rng(seed), np.arange(900) % 6
    common = np.eye(6).repeat(10, axis=1)[topics] * rng.uniform(0.5, 1, (900, 60))
    common[:90] *= 0.1
    rare = random_array((900, 20_000), density=1e-3, rng=seed)
    X = hstack([csr_array(common), rare], format="csr")
    # Five axes tell six topics apart.
    found = find_neighbors(X, metric="cosine", projection=5, random_state=0)
    assert (topics[found.indices[:90]] == topics[:90, None]).mean() > 0.95
    # By length, the 90 would be one another's nearest.
    assert (found.indices[:90] < 90).mean() < 0.7


def test_a_pool_of_candidates_routes_as_well_as_all_cells_do(out_of_core, monkeypatch):
    def recall(scouts):
        monkeypatch.setattr("bigspectral.neighbors.routes._SCOUTS", scouts)
        return find_neighbors(X, random_state=0).recall

    X = sheets(6000, columns=8)[0]
    for name, value in {"_CANDIDATES": 1, "_BATCH": 4, "_RUN": 8, "_POOL": 4}.items():
        monkeypatch.setattr(f"bigspectral.neighbors.routes.{name}", value)
    monkeypatch.setattr("bigspectral.neighbors.table.CELL_ROWS", 16)
    assert recall(4) > recall(10**6) - 0.01 > 0.7
