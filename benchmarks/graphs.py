"""Seeded networks and meshes, as symmetric matrices of ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy import sparse
from scipy.spatial import Delaunay

_BATCH = 4_000_000


def from_pairs(pairs: np.ndarray, n: int) -> sparse.csr_array:
    ends = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int32).T
    half = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (n, n))
    return (half + half.T).astype(np.float32)


def planted(n_edges: int, seed: int) -> tuple[Iterator[np.ndarray], np.ndarray]:
    """Batches of edges, ten for each node, and the nodes' communities, of 20 to 1,000.

    Degrees have a heavy tail, 30% of the edges end anywhere, and the nodes are shuffled.
    """
    rng, n = np.random.default_rng(seed), n_edges // 10
    ends = np.cumsum(np.exp(rng.uniform(np.log(20), np.log(1000), n // 20)).astype(int))
    truth = np.searchsorted(ends, np.arange(n), "right").astype(np.int32)
    weights = np.minimum(1 + rng.pareto(1.5, n), 20).astype(int)
    stubs = np.repeat(places := rng.permutation(n).astype(np.int32), weights)
    owners = np.repeat(truth, weights)
    bounds = np.searchsorted(owners, np.arange(truth[-1] + 2))

    def batches() -> Iterator[np.ndarray]:
        for start in range(0, n_edges, _BATCH):
            tails = rng.integers(len(stubs), size=min(_BATCH, n_edges - start))
            homes, is_loose = owners[tails], rng.random(len(tails)) < 0.3
            low, high = bounds[homes] * ~is_loose, np.where(is_loose, len(stubs), bounds[homes + 1])
            yield np.column_stack([stubs[tails], stubs[rng.integers(low, high)]])

    return batches(), truth[np.argsort(places)]


def planted_matrix(n_edges: int, seed: int) -> tuple[sparse.csr_array, np.ndarray]:
    batches, truth = planted(n_edges, seed)
    return from_pairs(np.concatenate(list(batches)), len(truth)), truth


def write_planted(path: Path, n_edges: int, seed: int) -> None:
    """The edges as Parquet, and the communities beside them."""
    batches, truth = planted(n_edges, seed)
    schema = pa.schema([("source", pa.int32()), ("target", pa.int32())])
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in batches:
            writer.write_table(pa.table(list(batch.T.copy()), schema=schema))
    np.save(path.with_suffix(".npy"), truth)


def lfr(n: int, mixing: float, seed: int) -> tuple[sparse.csr_array, np.ndarray]:
    """NetworKit's LFR graph: degrees of mean 20 and at most 200, communities of 20 to 1,000."""
    import networkit as nk

    nk.setNumberOfThreads(1)
    nk.setSeed(seed, False)
    generator = nk.generators.LFRGenerator(n)
    generator.generatePowerlawDegreeSequence(20, 200, -2)
    generator.generatePowerlawCommunitySizeSequence(20, min(1000, n // 2), -1)
    generator.setMu(mixing)
    pairs = np.array(list(generator.generate().iterEdges()))
    return from_pairs(pairs, n), np.array(generator.getPartition().getVector())


def rewired(W: sparse.csr_array, seed: int) -> sparse.csr_array:
    """The same degrees, less repeats and loops, with the ends of the edges paired at random."""
    stubs = np.random.default_rng(seed).permutation(W.tocoo().row)
    return from_pairs(stubs[: len(stubs) // 2 * 2].reshape(-1, 2), W.shape[0])


def star(n: int) -> sparse.csr_array:
    return from_pairs(np.column_stack([np.zeros(n, int), np.arange(n)]), n)


def grid(n: int, dimension: int) -> sparse.csr_array:
    cells = np.arange(round(n ** (1 / dimension)) ** dimension)
    cells = cells.reshape([round(n ** (1 / dimension))] * dimension)
    lines = (np.moveaxis(cells, axis, 0) for axis in range(dimension))
    pairs = [np.column_stack([line[1:].ravel(), line[:-1].ravel()]) for line in lines]
    return from_pairs(np.concatenate(pairs), cells.size)


def triangulation(n: int, dimension: int, seed: int = 0) -> sparse.csr_array:
    """Delaunay's, of points that crowd towards one corner as an adaptive mesh's do."""
    corners = Delaunay(np.random.default_rng(seed).random((n, dimension)) ** 1.5).simplices
    sides = np.column_stack(np.triu_indices(dimension + 1, 1))
    return from_pairs(corners[:, sides].reshape(-1, 2), n)
