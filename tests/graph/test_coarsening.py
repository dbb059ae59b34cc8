import numpy as np
import pytest
from scipy.sparse import csr_array

from bigspectral.blocks import HERE, Held
from bigspectral.graph import coarsening
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.graph_blocks import DirectedEdges
from bigspectral.graph.symmetry import as_symmetric
from tests.problems import undirected


def in_blocks(W, bounds):
    blocks = []
    for start, stop in zip(bounds[:-1], bounds[1:], strict=True):
        part = W[start:stop].tocoo()
        columns, halo = localize(part.col.astype(np.int32), start, stop - start)
        rows, weights = part.row.astype(np.int32), part.data.astype(np.float32)
        blocks.append(Held(DirectedEdges(halo, rows, columns, weights, np.ones(stop - start))))
    return as_symmetric(HERE, blocks, np.array(bounds))


def test_coarsening_is_a_galerkin_product_and_never_mixes_classes(monkeypatch):
    """Each row's strongest tie is to its twin in another block, and classes alternate."""
    monkeypatch.setattr(coarsening, "GATHER_BELOW", 0)
    monkeypatch.setattr(coarsening, "_SHRINKAGE", 0)
    rng, rows = np.random.default_rng(0), np.arange(4000)
    W = undirected(rows[:2000], rows[2000:], 10, 4000)
    for _ in range(3):
        W = W + undirected(
            rows, rows // 1000 * 1000 + 2 * rng.integers(500, size=4000) + rows % 2, 1, 4000
        )
    W.setdiag(0)
    W.eliminate_zeros()
    levels, owners = coarsening.coarsen(HERE, in_blocks(W, [0, 1000, 2000, 3000, 4000]), 100), rows
    for level in levels[:2]:
        parts = zip(HERE.pick(level.groups, "group"), level.bounds, strict=False)
        owners = np.concatenate([group + first for group, first in parts])[owners]
        P = csr_array((np.ones(4000), (rows, owners)))
        expected = (P.T @ W @ P).toarray()
        np.fill_diagonal(expected, 0)
        np.testing.assert_allclose(level.coarse.to_csr(HERE).toarray(), expected)
        assert not ((P.T @ (rows % 2)) * (P.T @ (1 - rows % 2))).any()


def test_bulky_levels_lose_their_edges_which_can_be_made_again(monkeypatch):
    monkeypatch.setattr(coarsening, "GATHER_BELOW", 0)
    rng, tails = np.random.default_rng(0), np.arange(8000).repeat(8)
    W = undirected(tails, (tails + rng.integers(1, 8000, len(tails))) % 8000, 1, 8000)
    W.data = rng.random(W.nnz)
    graph = in_blocks(W + W.T, np.arange(0, 8001, 1000))
    spare = coarsening.coarsen(HERE, graph, 100)
    assert [level.fine.has_edges for level in spare[:3]] == [True, False, False]
    held = [lv.coarse for lv in spare if lv.coarse.has_edges and not lv.coarse.gathered]
    assert sum(coarse.n_entries for coarse in held) <= 2 * graph.n_entries
    monkeypatch.setattr(coarsening, "_SHRINKAGE", 0)
    for depth, level in enumerate(coarsening.coarsen(HERE, graph, 100), 1):
        remade = coarsening.last_graph(HERE, spare[:depth])
        assert not (remade.to_csr(HERE) != level.coarse.to_csr(HERE)).nnz
        volumes = (HERE.gather(one.coarse.blocks, "volume") for one in (level, spare[depth - 1]))
        np.testing.assert_array_equal(*volumes)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_border_rows_do_not_glue_two_large_groups_together(seed):
    """Node 0 stands for five rows, and every other for a thousand, in two cliques of ten."""
    sides, rng = np.arange(20) // 10, np.random.default_rng(seed)
    W = np.pad((sides[:, None] == sides) * rng.uniform(0.4, 0.5, (20, 20)), (1, 0))
    W[0, [1, 11]] = rng.uniform(0.1, 0.15, 2)
    np.fill_diagonal(W, 0)
    mass = np.r_[5.0, np.full(20, 1000.0)]
    graph = Graph.from_csr(csr_array(W + W.T), mass=mass)
    group = coarsening._aggregate(graph.blocks[0].load(), np.inf).group
    assert set(group[1:11]).isdisjoint(group[11:])


@pytest.mark.parametrize("seed", range(10))
def test_no_group_has_rows_of_two_components(seed):
    """Fifty components take turns in the rows, so strong edges often leave the block one way."""
    rng, tails = np.random.default_rng(seed), np.arange(6000).repeat(2)
    W = undirected(tails, (tails + 50 * rng.integers(1, 120, len(tails))) % 6000, 1, 6000)
    W.data = rng.lognormal(size=W.nnz)
    for block in in_blocks(W + W.T, [0, 3000, 6000]).blocks:
        group = coarsening._aggregate(block.load(), np.inf).group
        assert np.unique([group, np.arange(3000) % 50], axis=1).shape[1] == group.max() + 1
