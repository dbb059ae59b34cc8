"""Codes may only rule out rows that are not neighbours."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from bigspectral.neighbors import codes, scan
from bigspectral.neighbors.lists import empty_keys, squares_of

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "flags": lambda rng, shape: rng.random(shape) < 0.1,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "far away": lambda rng, shape: rng.normal(size=shape) + 1e4,
    "near-copies": lambda rng, shape: (
        rng.normal(size=(5, shape[1]))[rng.integers(5, size=shape[0])] + rng.normal(0, 1e-4, shape)
    ),
}


def coded(X, cells):
    X = X.astype(np.float32)
    centers = np.add.reduceat(X, cells[:-1]) / np.diff(cells).astype(np.float32)[:, None]
    table = SimpleNamespace(cells=cells, centers=centers, numbers=np.arange(len(X), dtype=np.int32))
    return X, codes.encode(table, codes.padded_rows(scan.pack(X), len(X)))


@pytest.mark.parametrize("kind", KINDS)
@given(st.sampled_from([1, 3, 16, 50, 300, 4096]), st.integers(0, 99))
def test_visiting_every_cell_equals_brute_force(kind, columns, seed):
    X, hosts = coded(
        KINDS[kind](np.random.default_rng(seed), (60, columns)), np.array([0, 1, 18, 60])
    )
    queries = scan.Queries(hosts.rows, hosts.numbers, empty_keys(60, 5))
    cells, visitors = np.indices((3, 60), np.int32).reshape(2, -1)
    codes.visit(queries, visitors, cells, hosts)
    expected = np.sort(cdist(X, X, "sqeuclidean") + np.diag([np.inf] * 60))[:, :5]
    assert_allclose(squares_of(queries.keys), expected, 1e-4)


@given(st.integers(0, 99))
def test_a_visit_serves_both_sides_in_any_order(seed):
    rng = np.random.default_rng(seed)
    X, hosts = coded(rng.normal(size=(80, 40)), np.array([0, 30, 80]))
    results = []
    for _ in range(2):
        queries = scan.Queries(hosts.rows, hosts.numbers, empty_keys(80, 4))
        visitors = rng.permutation(30).astype(np.int32)
        codes.visit(queries, visitors, np.ones(30, np.int32), hosts, queries.keys)
        results.append(queries.keys)
    assert_array_equal(*results)
    across = cdist(X[30:], X[:30], "sqeuclidean")
    assert_allclose(squares_of(results[0][30:]), np.sort(across)[:, :4], 1e-4)
    assert_allclose(squares_of(results[0][:30]), np.sort(across.T)[:, :4], 1e-4)


def test_the_nearest_of_many_wide_centres():
    rows, centers = np.random.default_rng(0).normal(size=(2, 150, 130)).astype(np.float32)
    assert_array_equal(codes.nearest(rows, centers), cdist(rows, centers).argmin(axis=1))
