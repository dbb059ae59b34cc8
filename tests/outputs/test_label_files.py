import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from bigspectral.inputs.truth import read_labels
from bigspectral.outputs import label_files
from bigspectral.outputs.label_files import write_labels
from tests.inputs.contract import idx_bytes
from tests.inputs.writers import cells

IDS = np.array(["007", "NA", 'a "b",\nc', " é\t", "-7", "@name"], object)
LABELS, CONFIDENCE = np.array([0, 1, -1, 2, 1, 0]), np.linspace(0, 1, 6, dtype=np.float32)


def read_table(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    separator = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=separator, dtype={"id": str}, keep_default_na=False)


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.parquet"])
@pytest.mark.parametrize("ids", [None, [pa.array(IDS[:4]), pa.array(IDS[4:])]])
def test_tables_keep_ids_exactly_or_number_the_rows(tmp_path, monkeypatch, name, ids):
    monkeypatch.setattr(label_files, "_BATCH", 4)
    write_labels(tmp_path / name, LABELS, CONFIDENCE, ids=ids)
    table = read_table(tmp_path / name)
    assert list(table["id"].astype(str)) == list(IDS if ids else "012345")
    assert_array_equal(table["label"], LABELS)
    assert_allclose(table["confidence"], CONFIDENCE, atol=1e-4)


def test_an_id_that_is_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+1+1", "-2+3", "+A1", "-A1", " \t=A1", "-1\n+A1", "@A1+1"]
    plain = ["-7", "+4412345", "-1.5e-3", "-", "a=b", "1+1"]
    ids = pa.array(formulas + plain)
    with pytest.warns(UserWarning, match="9 ids would run as formulas"):
        write_labels(tmp_path / "x.csv", np.zeros(15, int), np.ones(15), ids=[ids])
    assert list(read_table(tmp_path / "x.csv")["id"]) == [f"'{name}" for name in formulas] + plain


def test_a_cube_gets_a_map(tmp_path):
    write_labels(tmp_path / "x.npy", LABELS, CONFIDENCE, map_shape=[2, 3])
    assert_array_equal(np.load(tmp_path / "x.npy"), LABELS.reshape(2, 3))


def test_a_failed_or_refused_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("precious")
    with pytest.raises(ZeroDivisionError):
        write_labels(path, LABELS, CONFIDENCE, ids=(1 / 0 for _ in IDS), overwrite=True)
    with pytest.raises(ValueError, match="already exists"):
        write_labels(path, LABELS, CONFIDENCE)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "precious"


def test_true_labels_are_read_from_each_format(tmp_path):
    y = np.array([2, 0, 1, 1], np.uint8)
    np.save(tmp_path / "y.npy", y)
    np.savez(tmp_path / "y.npz", X=np.eye(4), y=y)
    (tmp_path / "y.idx").write_bytes(idx_bytes(y))
    zarr.create_array(tmp_path / "y.zarr", data=y)
    zarr.create_group(tmp_path / "group.zarr").create_array("y", data=y)
    np.savetxt(tmp_path / "y.txt", y, "%d")
    pd.DataFrame({"label": y}).to_csv(tmp_path / "y.csv")
    pd.DataFrame({"class": y, "other": 0}).to_parquet(tmp_path / "y.parquet")
    for path in tmp_path.iterdir():
        assert_array_equal(read_labels(path), y, str(path))


def test_true_labels_may_be_text_and_a_choice_is_never_guessed(tmp_path):
    names = ["T", "B", "T", "NK"]
    data = cells(np.eye(4))
    data.obs["kind"], data.obs["donor"] = pd.Categorical(names), 1
    data.write_h5ad(tmp_path / "x.h5ad")
    data.obs[["kind"]].assign(donor="a").to_csv(tmp_path / "x.csv")
    for path in tmp_path.iterdir():
        assert read_labels(path, "kind").tolist() == names
        with pytest.raises(ValueError, match="--truth-key.*'kind'"):
            read_labels(path)


def test_a_text_table_has_four_decimals_and_leaves_missing_ids_empty(tmp_path):
    confidence = np.float32([0, 1, 1e-5, 0.00006, 0.123449, 0.99996])
    ids = pa.array([5, None, -2, 2**40, 0, 1])
    write_labels(tmp_path / "x.csv", LABELS, confidence, ids=[ids], levels={"level_2": LABELS % 2})
    assert (tmp_path / "x.csv").read_bytes() == (
        b"id,label,confidence,level_2\n5,0,0.0000,0\n,1,1.0000,1\n-2,-1,0.0000,1\n"
        b"1099511627776,2,0.0001,0\n0,1,0.1234,1\n1,0,1.0000,0\n"
    )
