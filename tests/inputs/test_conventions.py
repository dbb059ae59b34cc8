"""Files as the tools of each field write them: netCDF, AnnData, Cell Ranger, MATLAB and Zarr."""

import gzip
import json
import shutil

import anndata as ad
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from bigspectral import SpectralClustering, open_rows
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import cells
from tests.problems import blobs

pytestmark = pytest.mark.filterwarnings("ignore:::zarr", "ignore:::anndata", "ignore:::xarray")

X = np.random.default_rng(0).integers(1, 9, (40, 6)).astype(np.uint8)


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"shards": (18, 6)}, {"fill_value": 77}])
def test_rows_with_no_stored_chunk_are_missing(tmp_path, layout):
    array = zarr.create_array(tmp_path, shape=X.shape, dtype="u1", chunks=(9, 3), **layout)
    array[:9], array[18:27, 3:], array[27:36] = X[:9], X[18:27, 3:], X[27:36]
    array[3] = array.fill_value
    expected = array[:].astype(float)
    expected[9:18] = expected[36:] = np.nan
    for source in (tmp_path, array):
        assert_array_equal(everything(open_rows(source)), expected)
        assert_array_equal(open_rows(source).read(5, 11), expected[5:11])
    with pytest.raises(ValueError, match="missing value.*row 9"):
        SpectralClustering(2).fit(tmp_path)
    labels = SpectralClustering(2, nan_policy="omit").fit_predict(tmp_path)
    assert_array_equal(labels < 0, np.isnan(expected[:, 0]))


def test_a_stored_chunk_of_zeros_is_data(tmp_path):
    options = {"chunks": (9, 6), "config": {"write_empty_chunks": True}}
    zarr.create_array(tmp_path, shape=X.shape, dtype="u1", **options)[:] = 0
    assert_reads(open_rows(tmp_path), 0 * X)


def test_a_cube_lacks_the_pixels_of_a_tile_with_no_band(tmp_path):
    cube = X.reshape(4, 10, 6).astype(float)
    cube[:, 4:8, 3:] = 0
    zarr.create_array(tmp_path, data=cube, chunks=(1, 4, 3))
    expected = np.where(cube == 0, np.nan, cube).reshape(4, 60).T
    assert_reads(open_rows(tmp_path, feature_axis=0), expected)


def test_a_sparse_matrix_that_lacks_a_chunk_has_missing_values(tmp_path):
    cells(X).write_zarr(tmp_path)
    for chunk in (tmp_path / "X/data").rglob("0"):
        chunk.unlink()
    assert np.isnan(everything(open_rows(tmp_path))).all()


def sparse_store(path, matrix, chunk):
    group = zarr.open_group(path, mode="w")
    group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(matrix, name), chunks=(chunk,))


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("chunk", [4, 1000])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_a_sparse_matrix_that_lacks_a_chunk_of_positions_is_refused(tmp_path, form, chunk, part):
    sparse_store(tmp_path, form(X), chunk)
    (tmp_path / part / "c/0").unlink()
    with pytest.raises(ValueError, match="lacks a chunk"):
        everything(open_rows(tmp_path))


def test_a_chunk_of_positions_that_are_all_zero_is_data(tmp_path):
    matrix = X * (np.arange(6) == 0) * (np.arange(40) > 9)[:, None]
    sparse_store(tmp_path, sp.csr_array(matrix), 4)
    assert not (tmp_path / "indices/c/0").exists() and not (tmp_path / "indptr/c/0").exists()
    assert_reads(open_rows(tmp_path), matrix)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("f8", {"valid_max": 6.5}),
        ("i2", {"valid_range": np.int16([2, 7])}),
        ("i2", {"valid_range": np.int16([2, 7]), "scale_factor": 0.1, "add_offset": 300.0}),
        ("i4", {"missing_value": np.int32(3), "valid_min": np.int32(2)}),
    ],
)
def test_netcdf_is_missing_where_its_own_library_says(tmp_path, form, dtype, attributes):
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w", format=form) as file:
        file.createDimension("station", 40), file.createDimension("month", 6)
        file.createVariable("rain", dtype, ("station", "month"))[:35] = X[:35]
        file["rain"].setncatts(attributes)
    with netCDF4.Dataset(path) as file:
        expected = file["rain"][:].astype(float).filled(np.nan)
    assert np.isnan(expected[35:]).all()
    with xr.open_dataset(path) as data:
        for source in (path, data["rain"]):
            found = everything(open_rows(source))
            # Once xarray has scaled the default fill, only a valid range can tell it.
            rows = slice(None) if source is path or dtype != "i4" else slice(35)
            assert_allclose(found[rows], expected[rows], rtol=1e-6)


@pytest.mark.parametrize("name", ["x.nc", "x.zarr", None])
def test_variables_over_one_image_are_its_bands(tmp_path, name):
    bands = {band: (("y", "x"), X + i) for i, band in enumerate(["blue", "green", "red"])}
    source = xr.Dataset(bands, {"x": np.arange(6) / 2, "lat": (("y", "x"), X / 9)})
    if name:
        (source.to_netcdf if name == "x.nc" else source.to_zarr)(source := tmp_path / name)
    rows = open_rows(source, exclude="green")
    assert_reads(rows, X.reshape(-1, 1) + [0, 2])
    assert (rows.columns, rows.map_shape) == (("blue", "red"), (40, 6))
    assert list(rows.map_coordinates) == ["y", "x"] and rows.map_coordinates["x"][1] == 0.5
    with pytest.raises(ValueError, match="one band"):
        open_rows(source, key="red")
    assert_reads(open_rows(source, key="red", feature_axis=1), X + 2)


def test_new_cubes_are_matched_by_band_and_far_ones_are_pointed_out(tmp_path):
    values = blobs()[0].T.reshape(5, 15, 30)
    cube = xr.DataArray(values, {"band": 0.4 + np.arange(5) / 10}, ["band", "y", "x"], "scene")
    model = SpectralClustering(3, random_state=0).fit(open_rows(cube, feature_axis="band"))
    cube[::-1].to_netcdf(tmp_path / "x.nc", encoding={"band": {"dtype": "f4"}})
    for source in (cube[::-1], tmp_path / "x.nc"):
        assert_array_equal(model.predict(open_rows(source, feature_axis="band")), model.labels_)
    with pytest.warns(UserWarning, match="far from all the fitted rows"):
        model.predict(open_rows(10 * cube, feature_axis="band"))


def test_anndata_from_before_encoding_types_keeps_its_names_and_kinds(tmp_path):
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file["X"], file["obsp/distances"] = X, np.ones((40, 40))
        obs = file.create_group("obs")
        obs["_index"], obs["kind"] = [f"cell{i}" for i in range(40)], np.arange(40) % 2
        obs["__categories/kind"] = ["B", "T"]
        obs["__categories/kind"].attrs["ordered"] = False
        obs["kind"].attrs["categories"] = obs["__categories/kind"].ref
        obs.attrs.update({"_index": "_index", "column-order": ["kind"]})
        obs.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
    assert open_rows(path, "X").ids(0, 2).tolist() == ["cell0", "cell1"]
    assert open_rows(path, "X", id_column="kind").ids(0, 2).tolist() == ["B", "T"]
    assert open_rows(path, "obsp/distances").kind == "distances"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_anndata_objects_in_memory_backed_and_under_zstd(tmp_path, form):
    data = cells(X, form)
    data.obsm["X_pca"] = X[:, :2] / 2
    data.write_h5ad(path := tmp_path / "x.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    backed = ad.read_h5ad(path, backed="r")
    assert_reads(open_rows(backed.X), X)
    for source in (data, backed, path):
        assert_reads(open_rows(source, "X", exclude=["c0"]), X[:, 1:])
        assert open_rows(source, "obsm/X_pca").ids(1, 2).tolist() == ["cell1"]
        assert open_rows(source, "X", feature_axis=0).ids(1, 2).tolist() == ["c1"]


def test_raw_counts_get_a_note():
    def notes(values):
        return " ".join(SpectralClustering(2).fit(cells(values)).report_.notes)

    assert "Normalise" in notes(X) and "obsm/X_pca" in notes(X)
    assert "counts" not in notes(np.log1p(X.astype(float)))


def test_an_extra_that_cannot_be_opened_does_not_spoil_a_store(tmp_path):
    data = cells(X)
    data.uns["extra"] = np.ones(2)
    data.write_zarr(tmp_path)
    path = tmp_path / "uns/extra/zarr.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"data_type": "unheard of"}))
    root = json.loads((tmp_path / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["uns/extra"]["data_type"] = "unheard of"
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    assert_reads(open_rows(tmp_path), X)


BARCODES = [f"AAC{i}-1" for i in range(40)]
GENES, SYMBOLS = [f"ENSG{i}" for i in range(6)], ["CD4", "CD8", "TBCE", "TBCE", "LYZ", "MS4A1"]


def assert_cells(path):
    assert_reads(rows := open_rows(path), X)
    assert rows.ids(0, 40).tolist() == BARCODES
    assert rows.columns == ("CD4", "CD8", "ENSG2", "ENSG3", "LYZ", "MS4A1")
    with pytest.raises(ValueError, match="already"):
        open_rows(path, transpose=True)


@pytest.mark.parametrize(("features", "packed"), [("genes", ""), ("features", ".gz")])
def test_a_cell_ranger_folder_has_cells_as_rows(tmp_path, features, packed):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", sp.coo_array(X.T))
    (tmp_path / "barcodes.tsv").write_text("\n".join(BARCODES))
    (tmp_path / f"{features}.tsv").write_text(
        "".join(map("{}\t{}\n".format, GENES, SYMBOLS, strict=True))
    )
    for path in list(tmp_path.iterdir()) if packed else ():
        path.with_name(path.name + packed).write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert_cells(tmp_path)
    for path in list(tmp_path.iterdir()):
        shutil.move(path, path.with_name(f"GSM1_{path.name}"))
    assert_cells(tmp_path / f"GSM1_matrix.mtx{packed}")


@pytest.mark.parametrize(
    "names", [("matrix", "features/id", "features/name"), ("GRCh38", "genes", "gene_names")]
)
def test_a_cell_ranger_file_has_cells_as_rows(tmp_path, names):
    matrix = sp.csc_array(X.T)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        group = file.create_group(names[0])
        group.update({p: getattr(matrix, p) for p in ("data", "indices", "indptr", "shape")})
        for name, values in zip(("barcodes", *names[1:]), (BARCODES, GENES, SYMBOLS), strict=True):
            group[name] = np.array(values, "S")
    assert_cells(tmp_path / "x.h5")


def test_matlab_arrays_have_matlab_s_shape(tmp_path):
    matrix = sp.csc_array(X)
    with h5py.File(path := tmp_path / "x.mat", "w", userblock_size=512) as file:
        file.update({"X": X.T, "images": X.reshape(40, 2, 3).T})
        file.update({"S/data": matrix.data, "S/ir": matrix.indices, "S/jc": matrix.indptr})
        file["S"].attrs["MATLAB_sparse"] = np.uint64(40)
        for node in file.values():
            node.attrs["MATLAB_class"] = b"uint8"
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for key in ("X", "images", "S"):
        assert_reads(open_rows(path, key), X)
    scipy.io.savemat(path, {"X": X})
    with pytest.raises(ValueError, match="-v7.3"):
        open_rows(path)
