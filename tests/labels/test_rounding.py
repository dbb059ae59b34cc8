import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.cluster._spectral import cluster_qr
from sklearn.metrics.cluster import contingency_matrix

from bigspectral import SpectralClustering, metrics
from bigspectral.blocks import HERE, Held, Values
from bigspectral.datasets import load_mnist
from bigspectral.labels.rounding import round_vectors
from bigspectral.pipeline import clustering
from tests.labels.graphs import blobs, same_clusters
from tests.shared_data import DATA, needs_data


def rounded(x, method, count, n_blocks=1):
    blocks = [Held(Values(part)) for part in np.array_split(x, n_blocks)]
    labels, inertia = round_vectors(HERE, blocks, method, count, 0)
    return HERE.gather(labels), inertia


def rotated_indicators(sizes, noise):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    x = np.eye(len(sizes))[y] + noise * rng.normal(size=(len(y), len(sizes))) / np.sqrt(len(y))
    return np.linalg.qr(x @ rng.normal(size=(len(sizes),) * 2))[0], y


@pytest.mark.parametrize("method", ["kmeans", "cluster_qr", "discretize"])
@pytest.mark.parametrize("n_blocks", [1, 7])
@pytest.mark.parametrize("sizes", [[30, 20, 10], [150_000, 50_000, 5]])
def test_rotated_indicator_vectors_give_their_clusters_however_small(method, n_blocks, sizes):
    x, y = rotated_indicators(sizes, 0.05)
    assert same_clusters(rounded(x, method, 3, n_blocks)[0], y)


@pytest.mark.parametrize("size", [40, 20_000])
def test_inertia_is_that_of_the_labels_and_as_low_as_scikit_learns(size):
    x, _ = blobs([size] * 5, 3 * np.eye(5))
    labels, inertia = rounded(x, "kmeans", 5, 3)
    exact = sum(np.square(x[labels == c] - x[labels == c].mean(axis=0)).sum() for c in range(5))
    assert inertia == pytest.approx(exact, rel=1e-3)
    assert inertia <= 1.002 * KMeans(5, n_init=3, random_state=0).fit(x).inertia_


def test_cluster_qr_agrees_with_scikit_learn():
    x, _ = rotated_indicators([50, 40, 30, 20], 5)
    assert same_clusters(rounded(x, "cluster_qr", 4)[0], cluster_qr(x))


@needs_data
@pytest.mark.parametrize("seed", range(5))
def test_ninety_digits_give_the_published_figures(seed):
    images, digits = load_mnist(DATA / "mnist", subset="train")
    rows = np.concatenate([np.flatnonzero(digits == digit)[:30] for digit in (0, 1, 3)])
    model = SpectralClustering(3, affinity="rbf", gamma=16 / 756, assign_labels="kmeans")
    model.set_params(random_state=seed).fit(images[rows, 1:] / 255)
    assert model.inertia_ == pytest.approx(0.42863, abs=1e-5)
    # The published table has the ones first.
    table = contingency_matrix(digits[rows], model.labels_)
    assert sorted(table[[1, 0, 2]].T.tolist()) == [[0, 12, 0], [0, 15, 18], [30, 3, 12]]


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_keeps_a_rounding_whose_clusters_lie_in_many_pieces(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, rounded = rng.random((1500, 2)), []

    def scattered(engine, vectors, *settings):
        labels, inertia = round_vectors(engine, vectors, *settings)
        labels = engine.gather(labels)
        rounded.append(np.where(rng.random(len(X)) < 0.05, rng.integers(6, size=len(X)), labels))
        return [Held(Values(rounded[0].astype(np.int32)))], inertia

    monkeypatch.setattr(clustering, "round_vectors", scattered)
    model = SpectralClustering(6, assign_labels="kmeans", random_state=seed).fit(X)
    in_graph_order = model.labels_[model._model.result.affinity.layout.order]
    assert metrics.accuracy(rounded[0], in_graph_order) == 1


def test_too_few_vectors_for_a_chosen_count_are_named():
    X, _ = blobs([60] * 6, 9 * np.eye(6))
    with pytest.warns(UserWarning, match="only 2 of the 6 clusters"):
        SpectralClustering(assign_labels="cluster_qr", n_components=2, random_state=0).fit(X)


def test_a_split_may_pass_the_number_of_vectors():
    X, _ = blobs([60] * 3, 9 * np.eye(3))
    model = SpectralClustering(3, assign_labels="cluster_qr", n_components=3, random_state=0).fit(X)
    divided = model.split(0, 4)
    assert divided.n_clusters_ == 6 and divided.recluster(6).n_clusters_ == 6
