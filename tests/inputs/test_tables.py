import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bigspectral.inputs import match_columns, open_rows
from bigspectral.inputs.tables import parquet, text_table
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import frame


@pytest.fixture
def table(tmp_path):
    def opened(contents, **options):
        path = tmp_path / "x.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return open_rows(path, **options)

    return opened


@pytest.mark.parametrize(
    "contents",
    [
        "id,a,b\n007,1.5,-2\nNA,3,4e2\n",
        "\ufeffID,A,B\r\n007,1.5,-2\r\nNA,3,4e2",
        "id;a;b\n007;1,5;−2\nNA;3;400\n",
        "id\ta\tb\n007\t1.5\t-2\nNA\t3\t400\n",
        "Survey of 2024\n\nid, a, b\n007, 1.5, -2\n\nNA, 3, 400\n\n",
        "Survey,,\n,,\nid,a,b\n007,1.5,-2\n,,\nNA,3,400\n,,\n",
        '"id","a","b",\n"007","1.5","-2",\n"NA","3","400",\n',
        "sep=|\nid|a|b\n007|1.5|-2\nNA|3|400\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(table, contents):
    rows = table(contents, id_column="id")
    assert_array_equal(everything(rows), [[1.5, -2], [3, 400]])
    assert rows.ids(0, 2).tolist() == ["007", "NA"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("name,a\nx,1\ny,2\n", "Column 'name'.*line 2 has 'x'"),
        ("id,a\n1,1\n2,2\n", "(?s)Column 'id'.*id_column"),
        (",a\n0,1\n1,2\n", "row numbers"),
        (",0,1\n0,1,5\n1,2,5\n", "row numbers"),
        ('"a" "b"\n"1" 1 5\n"2" 2 5\n', "row numbers"),
        ("a,b\n1,2\n3,4\n5\n", "Line 4.*1 cell"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Line 4.*3 cell"),
        ('a,b\n1,2\n3,"4', "Line 3.*cut off"),
        ('a,b\n"1,234",2\n', "Line 2.*decimals or thousands"),
        ("a;b\n0,5;1.200\n", "'1.200'.*decimals or thousands"),
        ("a\n1,5\n2,5\n", "header of 1 column"),
        ("0,1\n5,6\n", "header or data"),
        ("a,b\n", "0 sample"),
        ("é,b\n1,2\n".encode("cp1252"), "UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(table, contents, message):
    with pytest.raises(ValueError, match=message):
        table(contents)


def test_a_row_of_totals_is_refused(table):
    with pytest.raises(ValueError, match="row of totals"):
        table("id,a\nx,1\ny,2\nTotal,3\n", id_column="id")


def test_empty_cells_are_missing_and_their_rows_stay(table):
    expected = [[1, np.nan], [np.nan, np.nan], [np.nan, 1]]
    assert_array_equal(everything(table("a,b\n1,\n,\nNA,True\n")), expected)


def test_numbered_columns_are_a_header_and_other_numbers_are_data(table):
    assert table("0,1,2\n0.5,1.5,2.5\n").shape == (1, 3)
    assert table("3,1,2\n0.5,1.5,2.5\n").shape == (2, 3)
    assert table("site,2019,2020\nx,1,2\n", id_column="site").columns == ("2019", "2020")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text('ab0 ,;"\n\té', max_size=6), min_size=3, max_size=30))
def test_any_ids_survive_batch_borders(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "x.csv"
    values = np.random.default_rng(0).normal(size=(len(ids), 2))
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "a", "b"], *zip(ids, *values.T.tolist(), strict=True)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_table, "BLOCK", 20)
        rows = open_rows(path, id_column="id")
    assert rows.ids(0, len(ids)).tolist() == ids
    assert_array_equal(everything(rows), values)


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize("as_lists", [False, True])
def test_parquet_row_groups_of_any_size_give_the_same_rows(tmp_path, monkeypatch, small, as_lists):
    monkeypatch.setattr(parquet, "SMALL_GROUP_BYTES", small)
    limits = {"SCRATCH_BYTES": 0, "PIECE_BYTES": 2000, "BAND_BYTES": 1 << 20, "_TILE_ROWS": 10}
    for name, value in limits.items():
        monkeypatch.setattr(parquet, name, value)
    X = np.random.default_rng(0).integers(0, 256, (100, 37), dtype=np.uint8)
    data = pd.DataFrame({"vector": list(X)}) if as_lists else frame(X)
    data.set_axis([f"{i:03}" for i in range(100)]).to_parquet(tmp_path / "x.pq", row_group_size=45)
    rows = open_rows(tmp_path / "x.pq")
    assert_reads(rows, X)
    assert rows.dtype == np.uint8 and rows.ids(44, 46).tolist() == ["044", "045"]


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize(
    "columns",
    [{"a": [1, None, 3], "b": [True, None, None]}, {"v": [[1, 1], None, [3, None]]}],
)
def test_nulls_are_missing(tmp_path, columns, in_memory):
    pq.write_table(pa.table(columns), tmp_path / "x.parquet")
    rows = open_rows(pa.table(columns) if in_memory else tmp_path / "x.parquet")
    assert_reads(rows, np.array([[1, 1], [np.nan, np.nan], [3, np.nan]]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1], "name": ["x"]}, "Column 'name'.*string"),
        ({"a": [1], "v": [[1, 2]]}, "list column 'v' among others"),
        ({"v": [[1, 2], [1, 2, 3]]}, "Row 1 .* 3 values"),
    ],
)
def test_unusable_parquet_columns_are_named(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "x.parquet")
    with pytest.raises(ValueError, match=message):
        everything(open_rows(tmp_path / "x.parquet"))


def test_parquet_files_with_other_columns_are_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": [1], "b": [2]}), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match="only some have 'b'.*1.parquet"):
        open_rows(tmp_path)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_file_is_matched_to_fitted_columns_by_name(tmp_path, name):
    data = pd.DataFrame({"b": [1, 2], "note": ["x", "y"], "a": [3, 4]})
    (data.to_csv if name == "x.csv" else data.to_parquet)(tmp_path / name)
    assert_array_equal(everything(match_columns(tmp_path / name, ["a", "b"])), [[3, 1], [4, 2]])
