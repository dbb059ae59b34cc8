import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bigspectral.inputs import match_columns, open_rows
from tests.inputs.contract import assert_reads, everything

X = np.random.default_rng(0).integers(0, 4, (40, 6)).astype(np.uint8)


class OnlySlices:
    shape = X.shape

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return X[rows].tolist()


SOURCES = {
    "array": lambda: X,
    "list": X.tolist,
    "objects": lambda: X.astype(object),
    "fortran": lambda: np.asfortranarray(X),
    "big-endian": lambda: X.astype(">f4"),
    "images": lambda: X.reshape(40, 2, 3),
    "array-like": OnlySlices,
    "csr": lambda: sp.csr_matrix(X),
    "csc": lambda: sp.csc_array(X),
    "dok": lambda: sp.dok_array(X),
    "frame": lambda: pd.DataFrame(X),
    "zarr": lambda: zarr.array(X, chunks=(9, 4)),
    "xarray": lambda: xr.DataArray(X),
    "dask": lambda: da.from_array(X, chunks=(9, 4)),
    "dask frame": lambda: dd.from_pandas(pd.DataFrame(X).add_prefix("c"), 3),
    "dask images": lambda: da.from_array(X.reshape(40, 2, 3), chunks=(9, 1, 2)),
    "dask empty chunks": lambda: da.from_array(X, chunks=((0, 15, 0, 25, 0), (6,))),
    "dask unknown chunks": lambda: da.from_array(np.vstack([X, X]), chunks=(9, 4))[
        da.arange(80, chunks=9) < 40
    ],
    "dask sparse": lambda: da.from_array(X, chunks=(9, 6)).map_blocks(sp.csr_matrix),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_object_gives_the_same_rows(kind):
    assert_reads(open_rows(SOURCES[kind]()), X)


def test_the_stored_type_and_row_shape_are_kept():
    rows = open_rows(X.reshape(40, 2, 3))
    assert (rows.dtype, rows.row_shape) == (np.uint8, (2, 3))
    assert open_rows(rows) is rows


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.data())
def test_any_range_of_a_cube_matches_moving_the_axis(shape, data):
    cube = np.arange(np.prod(shape)).reshape(shape)
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    expected = np.moveaxis(cube, axis, -1).reshape(-1, shape[axis])
    start = data.draw(st.integers(0, len(expected) - 1))
    stop = data.draw(st.integers(start + 1, len(expected)))
    for source in (cube, da.from_array(cube, chunks=2)):
        rows = open_rows(source, feature_axis=axis)
        assert_array_equal(rows.read(start, stop), expected[start:stop])


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: da.from_array(a, chunks=9)])
def test_masked_values_are_missing(wrap):
    assert_reads(open_rows(wrap(np.ma.masked_equal(X, 2))), np.where(X == 2, np.nan, X))


def test_named_dimensions_need_a_feature_axis():
    cube = xr.DataArray(X.reshape(4, 10, 6), dims=["band", "y", "x"])
    with pytest.raises(ValueError, match="'band', 'y', 'x'.*feature_axis"):
        open_rows(cube)
    rows = open_rows(cube, feature_axis="band")
    assert rows.map_shape == (10, 6)
    assert_reads(rows, X.reshape(4, 60).T)


@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_does_not_stay_resident(tmp_path, order):
    values = np.asarray(np.arange(8_000_000.0).reshape(-1, 8), order=order)
    np.save(tmp_path / "x.npy", values)
    rows = open_rows(np.load(tmp_path / "x.npy", mmap_mode="r")[5:])
    for start in range(0, rows.shape[0], 100_000):
        assert_array_equal(rows.read(start, start + 100_000), values[5:][start : start + 100_000])
    if psutil.LINUX:
        maps = psutil.Process().memory_maps()
        assert sum(m.rss for m in maps if m.path == str(tmp_path / "x.npy")) < values.nbytes / 8


def test_changes_to_a_copy_on_write_map_are_read_and_kept(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    mapped += 1
    assert_reads(open_rows(mapped), X + 1)


def test_a_dask_read_runs_only_the_tasks_of_its_own_chunks():
    rows = open_rows(da.ones((10_000, 3), chunks=(10, 3)) + 1)
    sizes = []

    def counting(graph, keys, **options):
        sizes.append(len(graph))
        return dask.get(graph, keys)

    with dask.config.set(scheduler=counting):
        assert_array_equal(rows.read(5000, 5020), np.full((20, 3), 2))
    assert len(sizes) == 1 and sizes[0] < 10


def test_a_window_pickles_without_the_other_rows():
    assert len(pickle.dumps(open_rows(np.zeros((100_000, 8))).window(10, 20))) < 2000


def test_sparse_rows_keep_stored_zeros_and_leave_the_input_alone():
    matrix = sp.csr_array(([0.0, 2.0, 3.0], [1, 0, 0], [0, 2, 3]), shape=(2, 2))
    chunk = open_rows(matrix).read(0, 2)
    assert (chunk.data.tolist(), chunk.indices.tolist()) == ([2, 0, 3], [0, 1, 0])
    assert matrix.indices.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (X[0], {}, "Reshape your data"),
        (X[:0], {}, r"0 sample\(s\)"),
        (X[:, :0], {}, r"0 feature\(s\) \(shape=\(40, 0\)\) while a minimum of 1 is required"),
        (X * 1j, {}, "Complex data not supported"),
        (np.array([["a"]]), {}, "strings"),
        (X, {"key": "X"}, "key=.* does not apply"),
        (X, {"feature_axis": 2}, "axes are 0 to 1"),
        (X, {"columns": ["a"]}, "no column 'a'"),
        (pd.DataFrame({"a": [1], "zip": ["007"]}), {}, "Column 'zip'.*not hold numbers"),
        (pd.DataFrame({"Unnamed: 0": [0], "a": [1]}), {}, "row numbers"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(source, options, message):
    with pytest.raises(ValueError, match=message):
        open_rows(source, **options)


def test_a_frame_gives_ids_and_missing_values():
    frame = pd.DataFrame(
        {
            "id": ["007", "b"],
            "a": pd.array([1, None], "Int64"),
            "b": [pd.NA, 2.5],
            "c": [True, False],
        }
    )
    rows = open_rows(frame, id_column="id")
    assert_array_equal(everything(rows), [[1, np.nan, 1], [np.nan, 2.5, 0]])
    assert (rows.columns, rows.ids(0, 2).tolist()) == (("a", "b", "c"), ["007", "b"])


def test_columns_are_matched_by_name():
    frame = pd.DataFrame({"b": [1, 2], "note": ["x", "y"], "a": [3, 4]})
    for source in (frame, open_rows(frame, id_column="note")):
        assert_array_equal(everything(match_columns(source, ["a", "b"])), [[3, 1], [4, 2]])
        with pytest.raises(ValueError, match="no column 'c'"):
            match_columns(source, ["a", "c"])
    assert_array_equal(everything(match_columns(X, list("abcdef"))), X)
