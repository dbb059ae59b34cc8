"""For each kind of file, its name and a function that writes a matrix of bytes to it."""

import gzip

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr

from tests.inputs.contract import idx_bytes


def frame(X):
    return pd.DataFrame(X).add_prefix("c")


def cells(X, form=sp.csr_matrix):
    obs = pd.DataFrame(index=pd.Index([f"cell{i}" for i in range(len(X))], dtype=object))
    return ad.AnnData(form(X), obs, pd.DataFrame(index=frame(X).columns.astype(object)))


def _hdf5(path, X):
    with h5py.File(path, "w") as file:
        file.create_dataset("deep/X", data=X, compression="gzip", chunks=(9, 2))


def _parquet_folder(path, X):
    path.mkdir()
    frame(X[25:]).iloc[:, ::-1].to_parquet(path / "part-1.parquet")
    frame(X[:25]).to_parquet(path / "part-0.parquet", row_group_size=9)
    (path / "_SUCCESS").touch()


WRITERS = {
    "x.npy": np.save,
    "fortran.npy": lambda path, X: np.save(path, np.asfortranarray(X.astype(">f4"))),
    "x.npz": lambda path, X: np.savez(path, X=X, y=X[:, 0]),
    "packed.npz": np.savez_compressed,
    "csr.npz": lambda path, X: sp.save_npz(path, sp.csr_array(X)),
    "csc.npz": lambda path, X: sp.save_npz(path, sp.csc_matrix(X)),
    "coo.npz": lambda path, X: sp.save_npz(path, sp.coo_array(X)),
    "x-idx2-ubyte": lambda path, X: path.write_bytes(idx_bytes(X)),
    "x.idx.gz": lambda path, X: path.write_bytes(gzip.compress(idx_bytes(X))),
    "x.zarr": lambda path, X: zarr.create_array(path, data=X, chunks=(900, 2)),
    "two.zarr": lambda path, X: zarr.create_array(path, data=X, zarr_format=2),
    "shards.zarr": lambda path, X: zarr.create_array(path, data=X, chunks=(9, 2), shards=(18, 4)),
    "xarray.zarr": lambda path, X: xr.Dataset({"v": (("row", "column"), X)}).to_zarr(path),
    "cells.zarr": lambda path, X: cells(X, sp.csc_matrix).write_zarr(path),
    "x.h5": _hdf5,
    "x.h5ad": lambda path, X: cells(X).write_h5ad(path),
    "dense.mtx": scipy.io.mmwrite,
    "sparse.mtx": lambda path, X: scipy.io.mmwrite(path, sp.coo_array(X)),
    "x.parquet": lambda path, X: frame(X).to_parquet(path),
    "lists.parquet": lambda path, X: pq.write_table(pa.table({"vector": list(X)}), path),
    "folder": _parquet_folder,
    "x.csv": lambda path, X: frame(X).to_csv(path, index=False),
    "x.tsv.gz": lambda path, X: frame(X).to_csv(path, sep="\t", index=False),
    "x.csv.zip": lambda path, X: frame(X).to_csv(path, index=False),
    "plain.txt": lambda path, X: np.savetxt(path, X, "%d"),
}
