"""Ids live in the store, in their own type, so that later commands need no input."""

import datetime
import decimal
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from bigspectral import SpectralClustering, open_rows
from bigspectral.cli import main
from bigspectral.interpret.sources import fitted_rows
from bigspectral.metrics import accuracy
from bigspectral.pipeline import ids as id_batches
from bigspectral.pipeline.ids import Ids
from bigspectral.pipeline.model import Model
from tests.problems import blobs

X, Y = blobs((40, 30, 20), columns=3)
N = len(X)
TABLE = pd.DataFrame(X, columns=list("abc")).assign(name=[f"user{i}" for i in range(N)])
FIT = "cluster u.csv --id-column name -k 2 --seed 0 -o r.zarr"


@pytest.fixture(autouse=True)
def small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(id_batches, "_FIRST_BATCH_ROWS", 3)
    monkeypatch.setattr(id_batches, "_BATCH_BYTES", 1000)


def run(line):
    assert main([*line.split(), *["-q"] * (not line.startswith("report"))]) == 0


@pytest.mark.parametrize(
    "change", [lambda: TABLE.sample(frac=1).to_csv("u.csv", index=False), Path("u.csv").unlink]
)
def test_labels_keep_their_ids_whatever_becomes_of_the_file(change):
    TABLE.to_csv("u.csv", index=False)
    run(FIT)
    assert fitted_rows(Model.load("r.zarr"), None) is not None
    change()
    shutil.copytree("r.zarr", "copy.zarr")
    run("recluster copy.zarr -k 3 -o copy.zarr --overwrite --labels x.csv")
    joined = TABLE.assign(truth=Y).merge(pd.read_csv("x.csv"), left_on="name", right_on="id")
    assert len(joined) == N and accuracy(joined["truth"], joined["label"]) == 1
    run("report copy.zarr -o page.html")
    assert "user" in Path("page.html").read_text("utf-8")
    assert fitted_rows(Model.load("r.zarr"), None) is None


def test_the_same_rows_under_other_ids_are_another_result():
    TABLE.to_csv("u.csv", index=False)
    run(FIT)
    run("recluster r.zarr -k 3 -o three.zarr")
    TABLE.assign(name=TABLE["name"].str.upper()).to_csv("u.csv", index=False)
    assert main(FIT.split()) == 2
    run(f"{FIT} --overwrite")
    assert zarr.open("r.zarr", mode="r")["ids"][:2].tolist() == ["USER0", "USER1"]
    assert main(["recluster", "r.zarr", "-k", "3", "-o", "three.zarr"]) == 2


def test_a_store_that_names_a_url_never_opens_it():
    model = SpectralClustering(2).fit(TABLE.set_index("name"))._model
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = {"source": f"http://127.0.0.1:{server.getsockname()[1]}/u.csv"}
        report = replace(model.result.report, source=source)
        Model(replace(model.result, report=report), model.settings).save("r.zarr")
        run("recluster r.zarr -k 3 --labels x.csv --report page.html")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert list(pd.read_csv("x.csv")["id"]) == list(TABLE["name"])


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(np.arange(N, dtype=np.uint64) + 2**63),
        pa.array([*range(N - 1), None], pa.int32()),
        pa.array([f"{i:03}" for i in range(N)]),
        pa.array([bytes([i, 255]) for i in range(N)]),
        pa.array([decimal.Decimal(i) / 4 for i in range(N)]),
        pa.array([datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in range(N)]),
        pa.array(range(N), pa.timestamp("ns", "UTC")),
    ],
    ids=lambda ids: str(ids.type),
)
def test_a_parquet_label_table_has_the_ids_own_type(ids):
    pq.write_table(pa.table({"key": ids, "a": X[:, 0], "b": X[:, 1]}), "u.parquet", 40)
    run("cluster u.parquet --id-column key -k 2 -o r.zarr")
    run("recluster r.zarr -k 3 --labels fitted.parquet")
    run("predict r.zarr u.parquet --labels new.parquet")
    for name in ("fitted", "new"):
        assert pq.read_table(f"{name}.parquet")["id"].combine_chunks().equals(ids)


@given(st.lists(st.text(max_size=300), min_size=1, max_size=60), st.data())
def test_any_rows_ids_come_back_in_the_order_asked_for(names, data):
    ids = Ids.of(open_rows(pd.DataFrame({"a": 0.0}, index=names)))
    rows = np.array(data.draw(st.lists(st.integers(0, len(names) - 1))), int)
    assert ids.take(rows).tolist() == [names[row] for row in rows]
