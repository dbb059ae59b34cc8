import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh

from bigspectral import SpectralClustering, plot
from bigspectral.interpret.membership import choose_rows
from bigspectral.pipeline.model import Model
from bigspectral.plot.sampling import choose_edges


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 400), min_size=1, max_size=20), st.integers(1, 900))
def test_every_cluster_gets_its_share_of_distinct_rows(sizes, count):
    labels = np.random.default_rng(0).permutation(np.repeat(range(-1, len(sizes)), [5, *sizes]))
    chosen = choose_rows(labels, count)
    assert len(set(chosen)) == len(chosen) <= max(count, len(sizes))
    assert len(chosen) >= min(count, sum(sizes)) - len(sizes)
    floor = np.minimum(sizes, max(1, count // (2 * len(sizes))))
    assert (np.bincount(labels[chosen]) >= floor).all()
    assert (np.diff(labels[chosen]) >= 0).all()


def test_edges_are_drawn_in_proportion_to_weight():
    chosen = choose_edges(np.repeat([9.0, 1.0], 50_000), 1000)
    assert np.mean(chosen < 50_000) == pytest.approx(0.9, abs=0.03)


def test_a_small_result_is_shown_whole(blobs):
    X, _, model = blobs
    rows = plot.subsample(model)
    W = model.affinity_matrix_.toarray()
    assert sorted(rows.indices) == list(range(len(X)))
    np.testing.assert_allclose(rows.points, X[rows.indices], atol=1e-5)
    np.testing.assert_allclose(rows.affinity.toarray(), W[np.ix_(rows.indices, rows.indices)])
    assert len(rows.segments) == np.count_nonzero(np.triu(W, 1))


def test_a_tiny_cluster_of_a_large_result_keeps_all_its_rows(lopsided):
    rows = plot.subsample(lopsided, 400)
    assert len(rows.indices) <= 400
    assert set(range(25)) <= set(rows.indices)
    assert rows.shares.sum() == pytest.approx(20_000)


def test_sampled_rows_keep_their_edges_to_rows_left_out(lopsided):
    rows = plot.subsample(lopsided, 400)
    np.testing.assert_allclose(rows.affinity.sum(axis=1), rows.degrees, rtol=1e-5)
    assert (rows.labels[rows.affinity.row] == rows.labels[rows.affinity.col]).all()
    assert len(rows.segments) == len(rows.indices)


def test_a_report_reads_only_sampled_rows(lopsided, tmp_path, monkeypatch):
    lopsided.save(tmp_path / "result.zarr")
    asked, sample = [], Model.sample
    monkeypatch.setattr(Model, "sample", lambda m, rows: asked.append(len(rows)) or sample(m, rows))
    for whole in ("embedding", "affinity_matrix"):
        monkeypatch.delattr(Model, whole)
    plot.write_report(tmp_path / "result.zarr", tmp_path / "report.html")
    assert 0 < max(asked) <= 6000


def test_eigenvalues_beyond_the_fitted_ones_match_a_dense_solve(blobs):
    model = blobs[2]
    W = model.affinity_matrix_.toarray()
    D = np.diag(W.sum(axis=1))
    rows = plot.subsample(model)
    np.testing.assert_allclose(rows.eigenvalues, eigh(D - W, D)[0][:10], rtol=0.01, atol=1e-9)
    np.testing.assert_array_equal(rows.embedding[:, :3], model.embedding_[rows.indices])


def test_omitted_rows_are_never_sampled(blobs):
    X = blobs[0].copy()
    X[::3] = np.nan
    rows = plot.subsample(SpectralClustering(3, nan_policy="omit", random_state=0).fit(X))
    assert sorted(rows.indices) == [i for i in range(len(X)) if i % 3]


@pytest.mark.parametrize("thing", [np.zeros((5, 2)), SpectralClustering()])
def test_anything_but_a_fitted_model_is_refused(thing):
    with pytest.raises(ValueError, match="fitted"):
        plot.subsample(thing)
