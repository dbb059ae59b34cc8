"""Graphs whose edges mostly cross blocks, as those of many rows in many dimensions do."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import HERE, Engine
from bigspectral.graph import absorbing
from bigspectral.graph.components import find_components
from bigspectral.labels import leaves
from tests.graph.test_coarsening import in_blocks
from tests.problems import undirected


def scattered(n, n_blocks, n_edges, leak):
    """Random edges within three classes of rows, but for a share that lead anywhere."""
    rng = np.random.default_rng(0)
    tails = np.arange(n).repeat(n_edges)
    heads = 3 * rng.integers(n // 3, size=len(tails)) + tails % 3
    heads = np.where(rng.random(len(tails)) < leak, rng.integers(n, size=len(tails)), heads)
    tails, heads = tails[tails != heads], heads[tails != heads]
    W = undirected(tails, heads, rng.uniform(0.1, 1, len(tails)), n)
    return W, in_blocks(W, np.linspace(0, n, n_blocks + 1).astype(int))


def traced_peak(work):
    """The most that the work allocates at once, when every block that it makes waits on disk."""
    work(HERE)
    engine = Engine()
    engine.follow(1, ceiling=1)
    tracemalloc.start()
    try:
        work(engine)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_components_are_scipys_and_the_largest_comes_first():
    W, graph = scattered(3000, 9, 1, leak=0)
    found, (count, expected) = find_components(HERE, graph), connected_components(W)
    labels = HERE.gather(found.blocks, "component")
    assert len(set(zip(labels, expected, strict=True))) == len(found.masses) == count > 3
    assert found.masses.tolist() == np.bincount(labels).tolist() == sorted(found.masses)[::-1]
    np.testing.assert_allclose(found.volumes, np.bincount(labels, W.sum(axis=1)), rtol=1e-6)


@pytest.mark.parametrize("mend", [True, False])
def test_absorbing_pieces_changes_no_label_and_keeps_leaves_connected(monkeypatch, mend):
    W, graph = scattered(6000, 6, 3, leak=0.1)
    groups = np.arange(6000, dtype=np.int32) % 12
    labels = groups % 3
    labels[::50] = (labels[::50] + 1) % 3

    monkeypatch.setattr(absorbing, "_LEFT_OVER", 0)

    def find(few):
        monkeypatch.setattr(leaves, "_FEW_PIECES", few)
        found = leaves.find_leaves(
            HERE, graph, graph.split(groups), graph.split(labels), None, mend
        )
        return found.of_rows.whole, found.clusters[found.of_rows.whole]

    (_, expected), (leaf, clusters) = find(6000), find(0)
    assert np.array_equal(clusters, expected)
    assert (clusters != labels).any() == mend
    tails, heads = W.nonzero()
    is_inside = leaf[tails] == leaf[heads]
    inside = undirected(tails[is_inside], heads[is_inside], 1, 6000)
    assert connected_components(inside)[0] == leaf.max() + 1


def test_the_caller_never_holds_the_edges_between_many_pieces():
    W, graph = scattered(90_000, 20, 8, leak=0.01)
    groups = np.arange(90_000, dtype=np.int32) % 12
    columns = graph.split(groups), graph.split(groups % 3)
    peak = traced_peak(lambda engine: leaves.find_leaves(engine, graph, *columns, None, True))
    # Those edges are nearly all of the graph's here, and would take over 100 bytes each.
    assert peak < 30 * W.nnz
