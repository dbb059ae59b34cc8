import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import HERE, Engine, Held
from bigspectral.graph import coarsening
from bigspectral.graph.blocked import localize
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


def test_bulky_levels_are_dropped_and_made_again_the_same(monkeypatch):
    monkeypatch.setattr(coarsening, "GATHER_BELOW", 0)
    rng, tails = np.random.default_rng(0), np.arange(8000).repeat(8)
    W = undirected(tails, (tails + rng.integers(1, 8000, len(tails))) % 8000, 1, 8000)
    W.data = rng.random(W.nnz)
    graph, engine = in_blocks(W + W.T, np.arange(0, 8001, 1000)), Engine()
    engine.remakes = True
    kept, remade = (coarsening.coarsen(one, graph, 100) for one in (HERE, engine))
    is_dropped = [all(b.made is None for b in level.coarse.blocks) for level in remade[:3]]
    assert is_dropped == [True, True, False]
    for one, other in zip(kept, remade, strict=True):
        assert not (one.coarse.to_csr(HERE) != other.coarse.to_csr(engine)).nnz
