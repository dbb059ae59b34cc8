"""Inputs that break other spectral tools, each on the small and on the large route."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from joblib import Parallel, delayed
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score as ari

from bigspectral import SpectralClustering
from tests.problems import blobs, chained_cliques, sheets

X, Y = blobs()


def labels(data, k=3, **options):
    return SpectralClustering(k, random_state=0, **options).fit_predict(data)


def test_twenty_blobs_chained_by_almost_nothing(route):
    W, y = chained_cliques(20, 40, 1e-12)
    assert ari(y, labels(W, 20, affinity="precomputed")) == 1


@pytest.mark.parametrize("sizes", [(2000, 200), (1500, 150, 150), (3000, 30)])
def test_unequal_clusters_are_found_whole(route, sizes):
    data, y = blobs(sizes, spread=(2, 0.1))
    assert ari(y, labels(data, len(sizes))) == 1


def test_surplus_components_are_grouped_by_where_they_lie(route):
    data, y = blobs((300, 100, 200, 100, 150, 100))
    data[:, 1] += 1000 * (y % 2)
    assert ari(y % 2, labels(data, 2)) == 1


def test_far_outliers_do_not_take_a_cluster(route):
    data = np.vstack([X, 1e6 * np.random.default_rng(0).normal(size=(4, 5))])
    assert ari(Y, labels(data)[: len(Y)]) == 1


@pytest.mark.parametrize("options", [{}, {"assign_labels": "kmeans"}, {"weights": "binary"}])
def test_repeated_rows_share_a_label_and_form_no_islands(route, options):
    picks = np.concatenate([np.arange(len(X)), np.repeat(np.arange(8), 30), np.zeros(1500, int)])
    model = SpectralClustering(3, random_state=0, **options).fit(X[picks])
    assert ari(Y[picks], model.labels_) == 1
    assert model.report_.n_connected_components == 3
    assert model.report_.n_copies == len(picks) - len(X)


def test_groups_of_near_copies_do_not_change_the_clusters(route):
    data, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    picks = np.repeat(rng.choice(len(y), 8, replace=False), [20, 20, 40, 60, 100, 160, 400, 1000])
    copies = data[picks] + 0.2 * rng.normal(size=(len(picks), 64))
    found = labels(np.vstack([data, copies]), 10)
    assert ari(y, found[: len(y)]) > ari(y, labels(data, 10)) - 0.05
    assert (found[len(y) :] == found[picks]).mean() > 0.99


def test_near_copies_in_wide_data_do_not_become_islands():
    data, y = blobs((400,) * 5, columns=300)
    rng = np.random.default_rng(0)
    picks = np.repeat(np.arange(5), [20, 80, 300, 600, 1000])
    copies = data[picks] + 0.05 * rng.normal(size=(len(picks), 300))
    assert ari(np.append(y, y[picks]), labels(np.vstack([data, copies]), 5)) == 1


def test_too_few_eigenvectors_for_the_clusters_is_said():
    with pytest.warns(UserWarning, match="only 1 of the 3 clusters"):
        labels(X, assign_labels="kmeans", n_components=1)


def test_numpy_integers_serve_as_settings(tmp_path):
    assert ari(Y, labels(X, np.int64(3), n_neighbors=np.int32(8), store=tmp_path / "r")) == 1


def test_fewer_distinct_rows_than_clusters(route):
    with pytest.raises(ValueError, match="only 2 distinct rows"):
        labels(np.tile([[0.0, 1], [2, 3]], (50, 1)))


@pytest.mark.parametrize("method", ["cut", "kmeans", "cluster_qr", "discretize"])
@pytest.mark.parametrize(("n", "k"), [(2, 1), (2, 2), (3, 2), (7, 7), (20, 3), (20, "auto")])
def test_tiny_inputs(route, n, k, method):
    model = SpectralClustering(k, n_neighbors=25, assign_labels=method, random_state=0).fit(X[:n])
    assert set(model.labels_) == set(range(model.n_clusters_ if k == "auto" else k))


def test_identical_rows_are_one_cluster(route):
    assert not labels(np.ones((50, 3)), 1).any()
    assert not labels(np.ones((50, 3)), "auto").any()


def read_only(data):
    data = data.copy()
    data.flags.writeable = False
    return data


FORMS = {
    "one column": lambda data: data[:, :1],
    "constant columns": lambda data: np.hstack([data, np.full((len(data), 100), 7.0)]),
    "times 1,000": lambda data: data * 1000,
    "times 0.001": lambda data: data * 0.001,
    "times 1e-40": lambda data: data * 1e-40,
    "plus 10,000": lambda data: (data + 10_000).astype(np.float32),
    "uint8": lambda data: (4 * data + 25).clip(0, 255).astype(np.uint8),
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda data: np.repeat(data, 2, axis=1)[:, ::2],
    "sparse": csr_array,
    "split Dask chunks": lambda data: da.from_array(data, chunks=((100, 0, 350), (2, 3))),
    "unknown Dask chunks": lambda data: (a := da.from_array(data, chunks=99))[a[:, 0] < 1e9],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_data_does_not_matter(route, form):
    original = X.copy()
    assert ari(Y, labels(FORMS[form](X))) == 1
    assert np.array_equal(X, original)


def test_the_chunks_of_the_source_do_not_change_the_result(out_of_core):
    data = sheets(9000, columns=700)[0].astype(np.float32)
    first, second = (
        SpectralClustering(7, random_state=0).fit(da.from_array(data, chunks=(rows, -1)))
        for rows in (5000, 1300)
    )
    assert np.array_equal(first.labels_, second.labels_)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(form, value, word):
    data = X.copy()
    data[17, 3] = value
    with pytest.raises(ValueError, match=f"{word}.* row 17, column 3"):
        labels(form(data))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_omitted_rows_are_labelled_minus_one(route, form):
    data = X.copy()
    data[::9, 1] = np.nan
    model = SpectralClustering(3, nan_policy="omit", random_state=0).fit(form(data))
    is_missing = np.isnan(data).any(axis=1)
    assert np.array_equal(model.labels_ < 0, is_missing)
    assert ari(Y[~is_missing], model.labels_[~is_missing]) == 1
    assert np.array_equal(np.isnan(model.embedding_[:, 0]), is_missing)
    assert np.array_equal(model.affinity_matrix_.sum(axis=0) == 0, is_missing)
    assert np.array_equal(model.predict(form(data)), model.labels_)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.vstack([X, np.zeros(5)]), {"metric": "cosine"}, "Row 450 is all zeros"),
        (np.vstack([X, np.full(5, 1e30)]), {}, "Row 450 is too far"),
        (X, {"affinity": "precomputed"}, "square; got 450 rows and 5 columns"),
        (np.diag([1, 1, -2.0]), {"affinity": "precomputed"}, r"entry \(2, 2\) is -2"),
        (X[:1], {}, "1 sample"),
        (X[:2], {}, "n_clusters is 3, but the data has only 2 rows"),
        (X, {"eigen_tol": 1e-20}, "eigen_tol must be"),
        (X, {"assign_labels": "cluster_qr", "n_components": 2}, "an eigenvector per cluster"),
        (X, {"n_neighbors": 0}, "n_neighbors must be"),
        (X, {"gamma": float("nan")}, "gamma must be"),
        (X, {"affinity": "knn"}, "affinity must be one of"),
        (X, {"metric": "l7"}, "metric must be one of"),
        (X, {"memory_limit": "lots"}, "memory_limit must be a size"),
    ],
)
def test_bad_input_names_its_cause_and_creates_nothing(tmp_path, data, options, message):
    with pytest.raises(ValueError, match=message):
        labels(data, store=tmp_path / "result.zarr" if "far" not in message else None, **options)
    assert not list(tmp_path.iterdir())


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(ValueError, match="typo.zarr"):
        labels(tmp_path / "typo.zarr", store=tmp_path / "result.zarr")
    assert not list(tmp_path.iterdir())


def test_standardizing_makes_units_irrelevant(route):
    data = np.column_stack([X[:, 0], 1e4 * X[:, 1], np.full(len(X), 0.1)])
    assert ari(Y, labels(data)) < 0.5
    assert ari(Y, labels(data, standardize=True)) > 0.95


def test_one_seed_gives_one_result_and_leaves_the_global_generator_alone(route):
    data, fits = sheets(1500)[0], []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        fits.append(SpectralClustering(9, random_state=5).fit(data))
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert np.array_equal(fits[0].labels_, fits[1].labels_)
    assert np.array_equal(fits[0].embedding_, fits[1].embedding_)


def test_concurrent_fits_equal_serial_ones():
    sets = [sheets(13_000, seed=seed)[0] for seed in (0, 1)]
    serial = [labels(data, 6) for data in sets]
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(labels, sets, [6, 6])), serial)
    fit = SpectralClustering(6, random_state=0).fit_predict
    assert np.array_equal(Parallel(2)(delayed(fit)(data) for data in sets), serial)


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_stays_silent(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import numpy, bigspectral\n"
        "X = numpy.random.default_rng(0).normal(size=(20000, 2))\n"
        "print(bigspectral.SpectralClustering(2).fit(X).n_clusters_)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("2\n", "")
