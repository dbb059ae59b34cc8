import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from bigspectral import SpectralClustering, SpectralEmbedding, plot
from bigspectral.interpret.membership import as_model
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.pipeline.model import Model
from bigspectral.plot.relations import weights_between


def with_tree(model, leaves, merges):
    model, tree = as_model(model), Hierarchy(leaves.astype(np.int32), merges, [2])
    result = replace(model.result, clustering=replace(model.result.clustering, hierarchy=tree))
    return Model(result, model.settings)


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (1, ["cluster 0 and 2 more (180)"]),
        (2, ["cluster 0 (90)", "cluster 1 and 1 more (90)"]),
        (
            None,
            [
                "part of cluster 0 (80)",
                "part of cluster 0 (10)",
                "cluster 1 (60)",
                "cluster 2 (30)",
            ],
        ),
    ],
)
def test_each_branch_says_what_it_holds(blobs, ax, count, expected):
    leaves = blobs[1].copy()
    leaves[np.flatnonzero(leaves == 0)[:10]] = 3
    model = with_tree(blobs[2], leaves, np.array([[0, 3, 1, 2], [1, 2, 2, 2], [4, 5, 3, 4.0]]))
    assert [text.get_text().strip() for text in plot.tree(model, ax, count=count).texts] == expected


def test_the_top_of_a_large_tree_accounts_for_every_row(hundred, ax):
    merges = linkage(np.random.default_rng(0).normal(size=(100, 2)), "ward")
    texts = plot.tree(with_tree(hundred[1], hundred[1].labels_, merges), ax).texts
    assert len(texts) == 30
    assert sum(int(re.search(r"\((\d+)\)", text.get_text())[1]) for text in texts) == 1500


def test_an_embedding_has_no_tree(blobs, ax):
    with pytest.raises(ValueError, match="no hierarchy"):
        plot.tree(SpectralEmbedding().fit(blobs[0]), ax)


def test_communities_are_discs_apart_with_the_weights_between_them(route):
    rng, kind = np.random.default_rng(0), np.arange(240) % 6
    W = np.triu(rng.random((240, 240)) < np.where(kind == kind[:, None], 0.5, 0.01), 1) * 1.0
    model = SpectralClustering(6, affinity="precomputed", random_state=0).fit(csr_array(W + W.T))
    members = np.eye(6)[model.labels_][:, :4]
    expected = members.T @ (W + W.T) @ members * (1 - np.eye(4))
    found = weights_between(as_model(model), 4)
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), rtol=1e-6)
    discs = plot.communities(model, Figure().add_subplot()).patches
    assert len(discs) == 6
    assert pdist([disc.center for disc in discs]).min() > 2 * min(disc.radius for disc in discs)
