import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.neighbors import kneighbors_graph

import bigspectral

KIND = np.repeat([0, 1, 2], [90, 60, 30])


@pytest.fixture
def adata():
    """`X_pca` holds three kinds of cell, and `X` only tells even cells from odd ones."""
    rng = np.random.default_rng(0)
    pca = rng.normal(size=(180, 4)) + 20 * np.eye(4)[KIND]
    X = rng.random((180, 5)) + 20 * (np.arange(180) % 2)[:, None]
    obs = pd.DataFrame({"coarse": pd.Categorical(np.where(KIND, "b", "a"))}).rename(index=str)
    distances = csr_matrix(kneighbors_graph(pca, 12, mode="distance"))
    graphs = {"distances": distances, "connectivities": (distances + distances.T).sign()}
    found = anndata.AnnData(csr_matrix(X), obs, obsm={"X_pca": pca}, obsp=graphs)
    found.uns["neighbors"] = {"connectivities_key": "connectivities"}
    return found


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_pcs": 3},
        {"obsp": "connectivities"},
        {"obsp": "distances"},
        {"neighbors_key": "neighbors"},
    ],
)
def test_the_result_is_a_categorical_that_writes_to_h5ad(adata, options, tmp_path):
    assert bigspectral.tl.spectral(adata, 3, **options) is None
    adata.write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert read.obs["spectral"].cat.categories.tolist() == ["0", "1", "2"]
    np.testing.assert_array_equal(read.obs["spectral"].cat.codes, KIND)
    assert read.uns["spectral"]["params"]["n_clusters"] == 3


@pytest.mark.parametrize("backed", [None, "r"])
def test_x_is_used_on_request_or_without_components(adata, backed, tmp_path):
    copied = bigspectral.tl.spectral(adata, 2, "parity", use_rep="X", copy=True)
    assert "parity" not in adata.obs
    del adata.obsm["X_pca"]
    adata.write_h5ad(tmp_path / "cells.h5ad")
    bigspectral.tl.spectral(read := anndata.read_h5ad(tmp_path / "cells.h5ad", backed), 2, "parity")
    for labels in (copied.obs["parity"], read.obs["parity"]):
        assert (labels.cat.codes.diff()[1:] != 0).all()


@pytest.mark.parametrize("obsp", [None, "connectivities"])
def test_a_restriction_divides_only_the_chosen_categories(adata, obsp):
    bigspectral.tl.spectral(adata, 2, restrict_to=("coarse", ["b"]), obsp=obsp)
    assert adata.obs["spectral_R"].tolist() == np.array(["a", "b,0", "b,1"])[KIND].tolist()
    assert adata.obs["coarse"].tolist() == np.where(KIND, "b", "a").tolist()


def test_categories_sort_as_numbers_and_omitted_cells_are_missing(adata, tmp_path):
    adata.obsm["X_pca"][0] = np.nan
    bigspectral.tl.spectral(adata, 12, nan_policy="omit")
    assert adata.obs["spectral"].cat.categories.tolist() == list(map(str, range(12)))
    assert np.flatnonzero(adata.obs["spectral"].isna()).tolist() == [0]
    adata.write_h5ad(tmp_path / "cells.h5ad")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_umap"}, "obsm has no 'X_umap'"),
        ({"use_rep": "X", "obsp": "distances"}, "only one of"),
        ({"restrict_to": ("coarse", ["c"])}, "which are 'a', 'b'"),
    ],
)
def test_bad_keys_are_named_and_change_nothing(adata, options, message):
    with pytest.raises(ValueError, match=message):
        bigspectral.tl.spectral(adata, **options)
    assert list(adata.obs) == ["coarse"]
