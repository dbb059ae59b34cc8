"""Cell types in an AnnData store, joined back to its `obs` table. Needs the `examples` extra.

python examples/single_cells.py [STORE.zarr or FILE.h5ad] [KEY]

KEY is the matrix to cluster: by default `X`, which should be log-normalised, or one such as
`obsm/X_pca`. The store is only read. With none given, simulated cells are written to cells.zarr.
"""

import sys
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr
from scipy.sparse import csr_matrix

from bigspectral import SpectralClustering, open_rows


def simulate(path: Path, n_cells: int = 10_000, n_genes: int = 1000) -> None:
    """Poisson counts of six cell types of very unequal sizes, each with its own marker genes."""
    rng = np.random.default_rng(0)
    types = rng.choice(6, n_cells, p=[0.4, 0.25, 0.15, 0.1, 0.07, 0.03])
    profiles = rng.gamma(0.5, 0.4, n_genes) * np.where(rng.random((6, n_genes)) < 0.08, 8, 1)
    counts = rng.poisson(profiles[types] * rng.lognormal(0, 0.3, (n_cells, 1)))
    values = np.log1p(1e3 * counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    obs = pd.DataFrame({"simulated_type": types}, index=[f"cell{i}" for i in range(n_cells)])
    anndata.AnnData(csr_matrix(values), obs).write_zarr(path)


def main(path: str | None = None, key: str = "X") -> pd.DataFrame:
    store = Path(path or "cells.zarr")
    if path is None and not store.exists():
        simulate(store)

    # The matrix is streamed, and stays sparse. The number of clusters comes from the data.
    cells = open_rows(store, key=key)
    model = SpectralClustering(random_state=0).fit(cells)
    print(model.report_)

    found = pd.DataFrame(
        {"cluster": pd.Categorical(model.labels_), "confidence": model.confidence_},
        index=cells.ids(0, cells.shape[0]),
    )
    group = zarr.open_group(store, mode="r") if store.is_dir() else h5py.File(store)
    obs = anndata.io.read_elem(group["obs"]).join(found.add_prefix("spectral_"))
    print(obs.head())
    return obs


if __name__ == "__main__":
    main(*sys.argv[1:])
