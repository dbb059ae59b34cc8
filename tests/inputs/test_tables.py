import csv
import shlex
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

from bigspectral import SpectralClustering
from bigspectral.cli import main
from bigspectral.inputs import match_columns, open_rows
from bigspectral.inputs.tables import parquet, text_table
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import frame
from tests.problems import blobs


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
        "Year,2021,\nSites,2,\nid,a,b\n007,1.5,-2\nNA,3,400\n",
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
        ("about 3,0.5,7\n1,2,3\n", "header or data"),
        ("a,b\n", "0 sample"),
        ("é,b\n1,2\n".encode("cp1252"), "UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(table, contents, message):
    with pytest.raises(ValueError, match=message):
        table(contents)


def test_thousands_that_cannot_be_decimals_are_read(table):
    assert everything(table('a,b\n"1,234.5","1,000,000"\n')).tolist() == [[1234.5, 1e6]]
    assert everything(table("a;b\n1.234,5;2\u00a0000\n0,5;1\n")).tolist() == [
        [1234.5, 2000],
        [0.5, 1],
    ]


def test_a_row_of_totals_is_refused(table):
    with pytest.raises(ValueError, match="row of totals"):
        table("id,a\nx,1\ny,2\nTotal,3\n", id_column="id")


def test_empty_cells_are_missing_and_their_rows_stay(table):
    expected = [[1, np.nan], [np.nan, np.nan], [np.nan, 1]]
    assert_array_equal(everything(table("a,b\n1,\n,\nNA,True\n")), expected)


@pytest.mark.parametrize("top", ["nan nan\n", "a b\nnan nan\n", "NA NA\n", "# a b\nnan nan\n"])
@pytest.mark.parametrize("separator", " ,")
def test_a_first_row_of_missing_values_is_no_header(table, top, separator):
    contents = (top + "1 2\n3 4\n").replace(" ", separator).replace("#,", "# ")
    assert_array_equal(everything(table(contents)), [[np.nan, np.nan], [1, 2], [3, 4]])


def test_a_region_called_na_is_a_column(table):
    assert table("EU,NA\n1,2\n3,4\n").columns == ("EU", "NA")
    assert table("site,NA\nx,2\ny,4\n", id_column="site").columns == ("NA",)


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
        patch.setattr(text_table, "PASSAGE", 20)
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


RNG = np.random.default_rng(0)


def lines_of(header, values):
    return "\n".join(",".join(map(str, row)) for row in [header, *values.tolist()])


@pytest.mark.parametrize(
    ("header", "values"),
    [
        (400 + 2.5 * np.arange(30), RNG.random((50, 30))),
        (np.linspace(4000, 400, 9).round(2), RNG.random((50, 9))),
        (range(2019, 2023), RNG.integers(0, 100, (50, 4))),
    ],
)
def test_a_scale_above_the_data_is_a_header(table, header, values):
    assert_array_equal(everything(table(lines_of(header, values))), values)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ([1990, 2000, 2015], RNG.integers(0, 5000, (50, 3))),
        ([2019, 2020], RNG.integers(0, 5000, (50, 2))),
        ([443.5, 865.5, 490.5], RNG.random((50, 3))),
    ],
)
def test_a_doubtful_header_must_be_stated(table, header, values):
    contents = lines_of(header, values)
    with pytest.raises(ValueError, match="header=True or header=False"):
        table(contents)
    assert_array_equal(everything(table(contents, header=True)), values)
    assert_array_equal(everything(table(contents, header=False)), [header, *values])


@settings(max_examples=60)
@given(
    st.integers(0, 9999),
    st.integers(2, 12),
    st.sampled_from([",", ";", "\t", "|", " ", "   "]),
    st.sampled_from(
        [
            "",
            "Results\n",
            "Run 7 as of 3 May 2021 at the two sites on the far side of the river\n\n",
            "# notes\n# more notes\n",
        ]
    ),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.booleans(),
)
def test_any_layout_gives_the_numbers(table, seed, width, separator, title, end, has_header):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(30, width)) * 10.0 ** rng.integers(-1, 4, width)).round(2)
    rows = [[f"x{i}" for i in range(width)]] * has_header + values.tolist()
    body = end.join(separator.join(map(str, row)) for row in rows)
    body = body.replace(".", ",") if separator == ";" else body
    assert_array_equal(everything(table(title + body)), values)


@pytest.mark.parametrize("name", ["customer_id", "CustomerID", "Member Id", "userid", "index"])
def test_a_numeric_id_is_not_clustered(table, name):
    data = pd.DataFrame({name: np.arange(20) * 3, "lipid": np.arange(20) / 3, "paid": [0, 1] * 10})
    for opened in (lambda **o: open_rows(data, **o), partial(table, data.to_csv(index=False))):
        with pytest.raises(ValueError, match=f"id_column='{name}'"):
            opened()
        assert opened(id_column=name).columns == ("lipid", "paid")
        assert opened(columns=[name]).shape == (20, 1)


@pytest.mark.parametrize("name", ["export.csv", "export.parquet"])
def test_one_message_says_all_that_an_export_needs(tmp_path, capsys, name):
    values, truth = blobs((30, 30))
    data = frame(values).assign(city="Oslo", signed=pd.Timestamp("2020-01-01"), fax=np.nan)
    data.insert(0, "Customer ID", np.arange(60) + 100)
    data.loc[7, "c1"] = data.loc[9, "c2"] = np.nan
    (data.to_csv if name.endswith("csv") else data.to_parquet)(tmp_path / name, index=False)
    command = ["cluster", str(tmp_path / name), "-k", "2", "--labels", str(tmp_path / "out.csv")]
    assert main(command) == 2
    message = capsys.readouterr().err
    assert all(f"'{column}'" in message for column in ("Customer ID", "city", "signed", "c1", "c2"))
    advice = message.splitlines()[-1]
    assert advice == "Add --id-column 'Customer ID' --exclude city signed fax --nan-policy omit."
    assert main(command + shlex.split(advice[4:-1])) == 0
    found = pd.read_csv(tmp_path / "out.csv").drop([7, 9])
    assert ari(truth[found["id"] - 100], found["label"]) == 1


def test_blank_rows_between_groups_keep_their_places(table):
    values, truth = blobs((30, 30))
    lines = frame(values).to_csv(index=False).splitlines()
    labels = SpectralClustering(2).fit_predict(table("\n".join([*lines[:31], ",,,,", *lines[31:]])))
    assert labels[30] == -1 and ari(truth, np.delete(labels, 30)) == 1


def test_text_far_down_a_column_is_named_by_its_line(table, monkeypatch):
    monkeypatch.setattr(text_table, "PASSAGE", 20)
    with pytest.raises(ValueError, match="'b'.*line 1002 has 'oops'"):
        table("a,b\n" + "1,2\n" * 1000 + "1,oops\n")


def test_the_parts_of_a_folder_are_read_in_numeric_order_whatever_their_suffix(tmp_path):
    suffixes = [".parquet", ".parquet.gzip", "_0"] * 4
    for number, suffix in enumerate(suffixes):
        pq.write_table(pa.table({"a": [number]}), tmp_path / f"part.{number}{suffix}")
    (tmp_path / "README.md").write_text("Twelve parts.")
    assert everything(open_rows(tmp_path)).ravel().tolist() == list(range(12))


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_of_deletions_is_refused(tmp_path, log, name):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "part-0.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    with pytest.raises(ValueError, match=name):
        open_rows(tmp_path)


@pytest.mark.parametrize(
    "ids", [[7, 5], ["007", "x"], pd.to_datetime(["2020-01-01", "2021-01-01"]), pd.array([1, None])]
)
def test_ids_keep_their_type(tmp_path, ids):
    data = pd.DataFrame({"key": ids, "vector": [np.ones(3), np.zeros(3)]})
    data.to_parquet(tmp_path / "x.parquet")
    for source in (data, pa.table(data), tmp_path / "x.parquet"):
        rows = open_rows(source, id_column="key")
        assert_array_equal(everything(rows), [[1] * 3, [0] * 3])
        assert rows.typed_ids(0, 2).to_pylist() == pa.array(data["key"]).to_pylist()
