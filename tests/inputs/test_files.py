"""One matrix, written by each format's own library."""

import graphlib
import gzip
import json
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata as ad
import h5py
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from bigspectral.blocks.scratch import scratch_in
from bigspectral.inputs import open_rows, sparse
from bigspectral.inputs.formats import matrix_market
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import WRITERS, cells

pytestmark = pytest.mark.filterwarnings("ignore:::zarr", "ignore:::anndata", "ignore:::xarray")

X = np.random.default_rng(0).integers(0, 4, (40, 6)).astype(np.uint8) * 3


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sparse, "BATCH", 50)
    WRITERS[name](tmp_path / name, X)
    rows = open_rows(tmp_path / name)
    assert_reads(rows, X)
    assert_array_equal(everything(open_rows(**json.loads(json.dumps(rows.origin)))), X)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, X)
    for file in [path] if path.is_file() else filter(lambda p: p.is_file(), path.rglob("*")):
        if file.suffix != ".json" and not file.name.startswith("."):
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2].rstrip(b"0369\n"))
    with pytest.raises(ValueError, match=name):
        everything(open_rows(path))


@pytest.mark.parametrize("name", ["x.h5", "x.csv", "x.parquet", "x.idx.gz", "csc.npz", "x.zarr"])
def test_a_window_on_a_file_pickles_without_its_rows(tmp_path, name):
    WRITERS[name](tmp_path / name, np.tile(X, (200, 1)))
    assert len(pickle.dumps(open_rows(tmp_path / name).window(0, 8000))) < 5000


@pytest.mark.parametrize(
    ("zarr_format", "blosc"), [(2, numcodecs.Blosc()), (3, zarr.codecs.BloscCodec())]
)
def test_a_blosc_chunk_that_lacks_its_last_bytes_is_refused(tmp_path, zarr_format, blosc):
    zarr.create_array(tmp_path, data=X, compressors=blosc, zarr_format=zarr_format)
    assert_reads(open_rows(tmp_path), X)
    chunk = tmp_path / ("0.0" if zarr_format == 2 else "c/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-5])
    with pytest.raises(ValueError, match="truncated"):
        everything(open_rows(tmp_path))


def test_a_mistyped_path_is_an_error_and_creates_nothing(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        open_rows(tmp_path / "x.zarr")
    assert not list(tmp_path.iterdir())


def test_a_header_that_claims_an_absurd_size_is_refused(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
    (tmp_path / "x.idx.gz").write_bytes(gzip.compress(b"\0\0\x08\x02" + b"\x7f\xff\xff\xff" * 2))
    (tmp_path / "x.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9 9 99999999\n")
    zarr.create_array(tmp_path / "x.zarr", shape=(10**13, 9), chunks=(9, 9), dtype="f4")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("X", (10**9, 1000), "f4", chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="claims"):
            open_rows(path)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(object))
    np.savez(tmp_path / "x.npz", X=X.astype(object))
    options = {"zarr_format": 2, "compressors": numcodecs.Pickle()}
    zarr.create_array(tmp_path / "x.zarr", shape=X.shape, dtype="u1", **options)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="pickle"):
            open_rows(path)


def test_sparse_entries_outside_the_shape_are_refused(tmp_path):
    parts = {"data": [1.0], "indices": [7], "indptr": [0, 1, 1], "shape": [2, 2]}
    for layout in ("csr", "csc"):
        np.savez(tmp_path / "x.npz", format=layout, **parts)
        with pytest.raises(ValueError, match="outside its shape"):
            everything(open_rows(tmp_path / "x.npz"))


@pytest.mark.parametrize("form", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("sign", [1, -1])
def test_matrix_market_triangles_are_mirrored(tmp_path, form, sign):
    matrix = X[:6] + sign * X[:6].T.astype(float)
    symmetry = "symmetric" if sign > 0 else "skew-symmetric"
    scipy.io.mmwrite(tmp_path / "x.mtx", form(matrix), symmetry=symmetry)
    assert_reads(open_rows(tmp_path / "x.mtx"), matrix)


@pytest.mark.parametrize("name", ["cells.zarr", "cells.h5ad"])
def test_anndata_keys_give_names_and_kinds(tmp_path, name):
    data, path = cells(X), tmp_path / name
    data.obs["barcode"] = pd.Categorical(["007", "é"] * 20)
    data.obsm["X_pca"] = X[:, :3] / 2
    data.obsp["connectivities"] = data.obsp["distances"] = sp.eye(40, format="csr")
    (ad.AnnData.write_zarr if name.endswith("zarr") else ad.AnnData.write_h5ad)(data, path)
    with pytest.raises(ValueError, match="'X', 'obsm/X_pca', 'obsp/connectivities', 'obsp/dist"):
        open_rows(path)
    kinds = {"X": "features", "obsp/connectivities": "affinity", "obsp/distances": "distances"}
    assert {key: open_rows(path, key).kind for key in kinds} == kinds
    assert open_rows(path, "obsm/X_pca").ids(1, 3).tolist() == ["cell1", "cell2"]
    assert open_rows(path, "X", id_column="barcode").ids(0, 2).tolist() == ["007", "é"]
    assert_reads(open_rows(path, "X", columns=["c4", "c1"]), X[:, [4, 1]])
    if path.is_dir():
        assert open_rows(path / "obsp" / "distances").kind == "distances"


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5, "_FillValue": -999},
        {"dtype": "f4", "_FillValue": -9999.9},
        {},
    ],
)
def test_xarray_cubes_are_unpacked_with_their_gaps(tmp_path, zarr_format, encoding):
    cube = X.reshape(4, 10, 6) / 10
    cube[:, 2, 3] = np.nan
    data = xr.Dataset({"scene": (("band", "y", "x"), cube)}, {"x": range(6)})
    encoding = {"scene": {**encoding, "chunks": (1, 4, 4)}}
    data.to_zarr(tmp_path / "x.zarr", encoding=encoding, zarr_format=zarr_format)
    with pytest.raises(ValueError, match="feature_axis"):
        open_rows(tmp_path / "x.zarr")
    rows = open_rows(tmp_path / "x.zarr", feature_axis="band")
    assert (rows.map_shape, rows.chunk_rows) == ((10, 6), 24)
    assert_allclose(everything(rows), cube.reshape(4, 60).T, atol=1e-6)


def test_hdf5_fill_values_and_dimension_names_are_honoured(tmp_path):
    with h5py.File(tmp_path / "x.nc", "w") as file:
        cube = file.create_dataset("cube", data=X.reshape(4, 10, 6))
        cube.attrs["_FillValue"] = np.uint8([9])
        for dim, name, size in zip(cube.dims, ["y", "x", "band"], cube.shape, strict=True):
            scale = file.create_dataset(name, data=np.arange(size))
            scale.make_scale()
            dim.attach_scale(scale)
    assert_reads(open_rows(tmp_path / "x.nc", feature_axis="band"), np.where(X == 9, np.nan, X))


def test_arrays_are_read_without_the_heavy_libraries(tmp_path):
    np.save(tmp_path / "x.npy", X)
    code = (
        "import sys, bigspectral; bigspectral.open_rows(sys.argv[1]).read(0, 9);"
        "print({'dask', 'zarr', 'pandas', 'pyarrow', 'h5py', 'sklearn'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "x.npy"]).strip()
        == b"set()"
    )


@pytest.mark.parametrize("name", WRITERS)
def test_any_matrix_can_be_transposed_without_some_columns(tmp_path, name):
    WRITERS[name](tmp_path / name, X)
    assert_reads(open_rows(tmp_path / name, transpose=True), X.T)
    if name != "lists.parquet":
        rows = open_rows(tmp_path / name, exclude=[1, 4], transpose=True)
        assert_reads(rows, X[:, [0, 2, 3, 5]].T)


@pytest.mark.parametrize("banner", ["%%MatrixMarket", "%MatrixMarket"])
def test_matrix_market_as_archives_write_it(tmp_path, monkeypatch, banner):
    monkeypatch.setattr(matrix_market, "PIECE_BYTES", 80)
    entries = "".join(f" {row} {row - 1}\r\n\n% note\n" for row in range(2, 21))
    text = f"{banner} matrix coordinate pattern symmetric\n%\n\n20 20 19\n{entries}"
    (tmp_path / "x.mtx").write_text(text)
    assert_reads(open_rows(tmp_path / "x.mtx"), np.eye(20, k=1) + np.eye(20, k=-1))


@pytest.mark.parametrize("entry", ["1 2 1,5", "1 2 1.5D+02", "1 2 3 4", "1 2", "3 1 1"])
def test_a_bad_matrix_market_entry_is_refused(tmp_path, entry):
    text = f"%%MatrixMarket matrix coordinate real general\n2 2 1\n{entry}\n"
    (tmp_path / "x.mtx").write_text(text)
    with pytest.raises(ValueError, match="x.mtx"):
        open_rows(tmp_path / "x.mtx")


@pytest.mark.parametrize("n_entries", [0, 3000])
def test_entries_that_crowd_in_a_few_rows_are_sorted_in_small_pieces(monkeypatch, n_entries):
    monkeypatch.setattr(sparse, "BATCH", 50)
    monkeypatch.setattr(sparse, "_STRETCHES", 4)
    rng = np.random.default_rng(0)
    entries = (
        rng.integers(70, 100, n_entries),
        rng.integers(999, size=n_entries),
        np.ones(n_entries),
    )
    batches = [tuple(part[i : i + 50] for part in entries) for i in range(0, n_entries, 50)]
    chunks = list(sparse._sorted_chunks(batches, 200, 999, np.dtype(float)))
    assert max(chunk.nnz for chunk in chunks) < 300
    assert (sp.vstack(chunks) != sp.csr_array((entries[2], entries[:2]), (200, 999))).nnz == 0


def test_scratch_files_go_to_the_folder_given(tmp_path, monkeypatch):
    WRITERS["x.npz"](tmp_path / "x.npz", X)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with scratch_in(str(tmp_path)):
        rows = open_rows(tmp_path / "x.npz", transpose=True)
    assert_array_equal(everything(rows), X.T)
    assert rows.scratch_folder == str(tmp_path)


def test_the_readers_import_one_another_in_no_circle():
    root = Path(sparse.__file__).parent
    imports = {}
    for path in set(root.rglob("*.py")) - set(root.rglob("__init__.py")):
        module = ".".join(path.relative_to(root).with_suffix("").parts)
        imports[module] = re.findall(r"from bigspectral\.inputs\.([\w.]+) import", path.read_text())
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) >= len(imports)
