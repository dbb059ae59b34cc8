"""One seed gives one result, whatever the machine and the form of the input.

The workers' side of this is in tests/blocks/test_cluster.py.
"""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import normalized_mutual_info_score

from bigspectral import SpectralClustering, metrics
from bigspectral.blocks import engine, process
from bigspectral.graph import coarsening
from bigspectral.labels import multilevel
from bigspectral.pipeline import plan
from tests.conftest import act_large
from tests.problems import sheets

X, Y = sheets(12_000, columns=70, n_clusters=7)
X = X.astype(np.float32)


def fit(data=X, **options):
    return SpectralClustering(random_state=0, **options).fit(data)


def test_threads_and_limits_change_nothing(monkeypatch):
    # The real rule for the blocks, on a scale at which these rows make eight.
    monkeypatch.setattr(plan, "_BLOCK_VALUES", 3e5)
    monkeypatch.setattr(process, "usable_cores", lambda: 8)
    # So that the limit does not depend on what other tests have left in this process.
    monkeypatch.setattr(process, "resident", lambda: 10**9)
    spill = Mock(wraps=engine.Spilled)
    monkeypatch.setattr(engine, "Spilled", spill)
    one, *others = (fit(n_jobs=n_jobs) for n_jobs in (1, 2, 5))
    assert [model.report_.plan["threads"] for model in (one, *others)] == [1, 2, 5]
    assert not spill.called
    others.append(fit(memory_limit="1.26GB"))
    assert spill.called
    for model in others:
        assert np.array_equal(model.labels_, one.labels_)
        assert np.array_equal(model.confidence_, one.confidence_)
        assert np.array_equal(model.embedding_, one.embedding_)


@pytest.mark.parametrize("n_clusters", [7, 150])
def test_levels_without_edges_cost_neither_clusters_nor_eigenvalues(monkeypatch, n_clusters):
    """The many clusters need a level that has lost its edges."""
    act_large(monkeypatch.setattr, spill=False)
    monkeypatch.setattr(multilevel, "COARSE_NODES", 100)
    models = []
    for shrinkage in (0, 100):
        monkeypatch.setattr(coarsening, "_SHRINKAGE", shrinkage)
        models.append(fit(X[:4000], n_clusters=n_clusters, n_components=10))
    whole, spare = (normalized_mutual_info_score(Y[:4000], model.labels_) for model in models)
    assert spare > whole - 0.02 and models[1].n_clusters_ == n_clusters
    np.testing.assert_allclose(*(model.eigenvalues_ for model in models), rtol=0.01, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"standardize": True}])
def test_float32_values_given_as_float64_change_nothing(options):
    single, double = (fit(X[:3000].astype(dtype), **options) for dtype in ("f4", "f8"))
    assert np.array_equal(single.labels_, double.labels_)
    assert np.array_equal(single.embedding_, double.embedding_)


def test_sparse_and_dense_forms_score_alike():
    rows = X[:3000].clip(0)
    dense, sparse = (fit(form, n_clusters=7).labels_ for form in (rows, csr_array(rows)))
    assert abs(metrics.accuracy(Y[:3000], dense) - metrics.accuracy(Y[:3000], sparse)) < 0.01
