import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bigspectral import SpectralClustering
from bigspectral.blocks import HERE, Held
from bigspectral.graph.migration import MovedLists, migrate
from bigspectral.neighbors.regions import order_regions
from bigspectral.pipeline.views import mean_rows
from tests.problems import sheets


def moved(found, n_blocks, original=None):
    n = len(found)
    bounds = np.linspace(0, n, n_blocks + 1).astype(int)
    whole = {"found": found.astype("i4"), "distances": found / 2, "index": np.arange(n)}
    whole["original"] = np.full(n, -1, "i4") if original is None else original.astype("i4")
    parts = np.split(np.arange(n), bounds[1:-1])
    lists = [
        Held(MovedLists(**{key: array[part] for key, array in whole.items()})) for part in parts
    ]
    return migrate(HERE, lists, lists, bounds)


@given(st.integers(3, 6), st.integers(1, 12), st.integers(0, 99))
def test_every_row_keeps_its_list_and_no_block_swells(n_blocks, k, seed):
    rng, n = np.random.default_rng(seed), 120
    # Most rows list those of the first block, and so would all like to join it.
    found = (n * rng.random((n, k)) ** 3).astype(int) - (rng.random((n, k)) < 0.2)
    original = np.where(rng.random(n) < 0.2, rng.integers(n, size=n), -1)
    lists, bounds, numbers = moved(found, n_blocks, original)
    index = HERE.gather(lists, "index")
    assert np.array_equal(index[HERE.gather(numbers)], np.arange(n))
    assert np.array_equal(np.append(index, -1)[HERE.gather(lists, "found")], found[index])
    assert np.array_equal(np.append(index, -1)[HERE.gather(lists, "original")], original[index])
    assert np.array_equal(HERE.gather(lists, "distances"), found[index] / 2)
    assert np.diff(bounds).tolist() == list(map(len, HERE.pick(lists, "index")))
    assert np.diff(bounds).max() <= 1.2 * n / n_blocks


@given(st.integers(0, 99))
def test_stranded_rows_rejoin_their_clusters(seed):
    rng, clusters = np.random.default_rng(seed), np.arange(400) // 100
    strays = rng.choice(400, 40, replace=False)
    clusters[strays] = rng.permutation(clusters[strays])
    found = np.array([rng.choice(np.flatnonzero(clusters == c), 10, False) for c in clusters])
    for index in HERE.pick(moved(found, 4).lists, "index"):
        assert len(set(clusters[index])) == 1


@given(st.integers(0, 99))
def test_each_quarter_of_the_regions_is_one_cluster(seed):
    rng, corners = np.random.default_rng(seed), np.array([[0, 0], [0, 9], [9, 0], [9, 9]])
    sample = (corners.repeat(200, axis=0) + rng.random((800, 2))).astype(np.float32)
    ordered = order_regions(sample, rng.permutation(sample[::25]))
    assert (np.ptp(ordered.reshape(4, 8, 2), axis=1) < 1).all()


def test_a_renumbered_graph_still_finds_its_searched_rows(out_of_core):
    X = sheets(1500, columns=8)[0]
    model = SpectralClustering(4, random_state=0).fit(X)
    result, rows = model._model.result, np.array([700, 3, 1499, 3])
    assert result.affinity.is_renumbered
    np.testing.assert_allclose(model.sample(rows).features, X[rows], atol=1e-4)
    np.testing.assert_allclose(model.transform(X[rows]), model.embedding_[rows])
    groups = result.affinity.graph.split(model.labels_[result.affinity.layout.order])
    means = result.table.projection.invert(
        mean_rows(HERE, result.table, result.affinity, groups, 4)
    )
    np.testing.assert_allclose(means, [X[model.labels_ == c].mean(0) for c in range(4)], atol=1e-4)
