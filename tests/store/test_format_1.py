"""Stores that release 0.1.0 wrote.

`format_1.zip` holds its fits of `blobs((40, 30, 20), columns=12)` in two blocks, and of
`chained_cliques(3, 8, 0.1)`, each with what that release returned for it.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import bigspectral
from bigspectral.cli import main
from bigspectral.metrics import accuracy
from tests.problems import blobs, chained_cliques

PROBLEMS = {"rows": blobs((40, 30, 20), columns=12), "graph": chained_cliques(3, 8, 0.1)}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("resaved", [False, True])
def test_it_opens_whole(name, resaved):
    (data, truth), expected = PROBLEMS[name], np.load(f"{name}.npz")
    model = bigspectral.load(f"{name}.zarr")
    if resaved:
        model.save(f"{name}.zarr", overwrite=True)
        model = bigspectral.load(f"{name}.zarr")
    assert zarr.open(f"{name}.zarr", mode="r").attrs["format_version"] == 1 + resaved
    for part in ("labels", "confidence", "embedding", "eigenvalues"):
        assert_array_equal(getattr(model, f"{part}_"), expected[part])
    assert_array_equal(model.affinity_matrix_.toarray(), expected["graph"])
    assert_array_equal(model.predict(data * 1.01), expected["predicted"])
    assert_allclose(model.transform(data * 1.01), expected["transformed"], atol=1e-5)
    assert accuracy(truth, model.recluster(3).labels_) == 1
    assert model.recluster(5).n_clusters_ == 5


def test_ids_that_it_did_not_keep_are_never_guessed(capsys):
    assert main(["recluster", "rows.zarr", "-k", "2", "--labels", "numbered.csv"]) == 0
    assert list(pd.read_csv("numbered.csv")["id"]) == list(range(90))
    attributes = zarr.open_group("rows.zarr").attrs
    attributes["report"] = attributes["report"] | {"source": {"source": "/data/users.csv"}}
    assert main(["recluster", "rows.zarr", "-k", "2", "-o", "two.zarr", "--labels", "two.npy"]) == 0
    for store in ("rows.zarr", "two.zarr"):
        assert main(f"recluster {store} -k 2 --labels named.csv".split()) == 2
        assert "did not store the ids" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["confidence/c/0", "blocks/*.affinity.0.0/c.0"])
def test_a_missing_file_is_damage(file):
    next(Path("rows.zarr").glob(file)).unlink()
    with pytest.raises(ValueError, match="damaged"):
        bigspectral.load("rows.zarr").recluster(2)
