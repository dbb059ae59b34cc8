import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

from bigspectral import SpectralClustering
from tests.labels.graphs import blobs, cliques, communities, cut, random_graph

CORNERS = 7 * np.array([[0, 0], [1, 0], [0, 1], [1, 1], [4, 4]])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        make_moons(600, noise=0.05, random_state=20),
        make_circles(600, noise=0.05, factor=0.5, random_state=20),
        blobs([2000, 600, 200, 200, 60], CORNERS),
        blobs([300] * 6, 5 * np.eye(6, 30)),
    ],
)
def test_the_count_is_found_and_listed_first_with_the_most_evidence(X, y):
    model = SpectralClustering(random_state=0).fit(X)
    evidence = [row["evidence"] for row in model.report_.candidates]
    assert model.n_clusters_ == model.report_.candidates[0]["n_clusters"] == y.max() + 1
    assert len(evidence) > 1
    assert evidence == sorted(evidence, reverse=True)
    assert not model.report_.notes


@pytest.mark.parametrize("shape", [(300, 2), (3000, 2), (1000, 20)])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_structureless_rows_are_one_cluster_with_a_note(draw, shape):
    model = SpectralClustering(random_state=0).fit(
        getattr(np.random.default_rng(0), draw)(size=shape)
    )
    assert model.n_clusters_ == 1
    assert "no cluster structure" in model.report_.notes[0]


def test_leaky_communities_are_counted():
    assert cut(communities([120] * 5, 10, 5)[0], None).labels.max() + 1 == 5


@pytest.mark.parametrize("degree", [5, 20])
def test_a_random_network_is_one_cluster(degree):
    assert not cut(random_graph(600, degree / 600, 0).sign(), None).labels.any()


def test_reaching_the_maximum_is_noted():
    found = cut(cliques([15] * 9, link=0.1)[0], None, max_clusters=4)
    assert found.labels.max() + 1 == 4
    assert "max_clusters=4" in found.notes[0]
