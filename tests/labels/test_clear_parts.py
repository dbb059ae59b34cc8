"""Where the graph falls clearly into parts, those are the answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score as ari

from tests.labels.graphs import blobs, cliques, communities, cut, fit, groups, same_clusters

SEEDS = st.integers(0, 999)


def sizes(least, most):
    return st.lists(st.integers(least, most), min_size=2, max_size=6)


@given(sizes(5, 150), SEEDS)
def test_chained_cliques_of_any_size_and_weight(route, sizes, seed):
    W, y = cliques(sizes, link=0.05)
    strengths = np.random.default_rng(seed).uniform(1, 5, len(sizes))[y]
    assert same_clusters(cut(W * strengths * strengths[:, None], len(sizes)).labels_, y)


@given(sizes(8, 160), st.sampled_from([0.05, 0.3, 0.55]), st.sampled_from([0, 0.03]), SEEDS)
def test_blocks_of_a_dense_similarity_matrix(sizes, between, noise, seed):
    y = groups(*sizes)
    S = between + 0.35 * (y[:, None] == y)
    S += np.random.default_rng(seed).uniform(-noise, noise, S.shape)
    assert same_clusters(cut((S + S.T) / 2, len(sizes)).labels_, y)


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_dense_blocks_of_unequal_size(route, n_clusters):
    y = groups(240, 45, 15)
    assert same_clusters(cut(0.45 + 0.4 * (y[:, None] == y), n_clusters).labels_, y)


@given(st.integers(4, 9), SEEDS)
def test_the_one_item_that_resembles_no_other(n, seed):
    rng = np.random.default_rng(seed)
    S, is_odd = rng.uniform(0.45, 0.75, (n, n)), np.arange(n) == rng.integers(n)
    S[is_odd] = S[:, is_odd][:, 0] * 0.2
    S = np.minimum(S, S.T)
    np.fill_diagonal(S, 1)
    assert same_clusters(cut(S, 2).labels_, is_odd)


@settings(max_examples=10)
@given(st.sampled_from(["auto", 3]), st.sampled_from([1, 30, 1000]), SEEDS)
def test_self_loops_do_not_hide_communities(route, n_clusters, weight, seed):
    W, y = communities([90, 70, 50], 16, 2, seed)
    loops = weight * np.random.default_rng(seed).lognormal(0, 2, len(y))
    assert ari(y, cut(W + sparse.diags_array(loops), n_clusters).labels_) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_far_towns_of_several_districts_each(route, seed):
    rng, y = np.random.default_rng(seed), groups(700, 300, 150, 70, 25)
    towns = 500 * np.exp(2j * np.pi * np.arange(5) / 5)
    places = (towns[:, None] + rng.normal(size=(5, 3, 2)) @ [2, 2j])[
        y, rng.integers(3, size=len(y))
    ]
    X = np.column_stack([places.real, places.imag]) + 0.3 * rng.normal(size=(len(y), 2))
    assert same_clusters(fit(X, 5).labels_, y)


@pytest.mark.parametrize("seed", range(3))
def test_two_modes_of_one_column(route, seed):
    X, y = blobs([9000, 800], [[0], [7]], seed=seed)
    assert ari(y, fit(X, 2).labels_) > 0.95


@given(st.integers(12, 40), st.lists(st.integers(3, 8), min_size=1, max_size=3), SEEDS)
def test_tiny_far_groups_beside_a_larger_one(larger, tiny, seed):
    X, y = blobs([larger, *tiny], 90 * np.eye(1 + len(tiny), 6), seed=seed)
    assert same_clusters(fit(X, 1 + len(tiny)).labels_, y)


@pytest.mark.parametrize("seed", range(3))
def test_patches_on_a_pixel_grid(route, seed):
    down, across = np.indices((45, 45))
    is_patch = (abs(down % 15 - 7) < 4) & (abs(across % 15 - 7) < 4)
    y = (is_patch * (1 + down // 15 * 3 + across // 15)).ravel()
    shades = (is_patch + down / 150).ravel() + np.random.default_rng(seed).normal(0, 0.03, len(y))
    W = grid_to_graph(45, 45).astype(float)
    W.data = np.exp(-8 * abs(shades[W.row] - shades[W.col]))
    assert same_clusters(cut(W.tocsr(), 10).labels_, y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_columns", "small"), [(2, 25), (2, 60), (10, 25), (10, 60)])
def test_a_small_distinct_group_comes_before_half_a_uniform_one(route, n_columns, small, seed):
    rng = np.random.default_rng(seed)
    group = 0.5 + 0.03 * rng.normal(size=(small, n_columns))
    # A knot this tight among the others would count as near-copies of one row.
    group[:, 0] += 0.65 if n_columns == 2 else 1.7
    X = np.vstack([rng.random((3000, n_columns)), group])
    assert ari(groups(3000, small), fit(X, 2).labels_) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_small_community_comes_before_half_a_random_network(route, seed):
    W, y = communities([1200, 25], 14, 1, seed)
    assert ari(y, cut(W, 2).labels_) > 0.9
