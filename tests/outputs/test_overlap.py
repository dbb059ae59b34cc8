"""No command or call writes over, into or around what it reads."""

from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr

import bigspectral
from bigspectral import SpectralClustering, plot
from bigspectral.cli import main
from bigspectral.outputs.overlap import lies_in
from tests.problems import blobs

X = blobs((40, 30, 20))[0]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abcde"))
    table.to_csv("u.csv", index=False)
    table.to_csv("new.csv", index=False)
    Path("parts").mkdir()
    table.to_parquet("parts/0.parquet")
    Path("link").symlink_to("parts")
    SpectralClustering(3, store="r.zarr").fit("u.csv")
    SpectralClustering(3, store="p.zarr").fit("parts")


@pytest.mark.parametrize(
    "line",
    [
        "recluster r.zarr -k 2 --labels u.csv",
        "recluster r.zarr -k 2 --report u.csv",
        "recluster r.zarr -k 2 -o r.zarr/blocks/inner.zarr",
        "recluster p.zarr -k 2 -o parts/r.zarr",
        "report r.zarr -o u.csv",
        "predict r.zarr new.csv --labels u.csv",
        "cluster r.zarr --key embedding -o r.zarr",
        "cluster r.zarr/embedding -o r.zarr",
        "cluster parts -o parts/r.zarr",
        "cluster parts -o link/r.zarr",
        "cluster link --labels parts/../parts/labels.parquet",
    ],
)
def test_a_command_never_changes_an_input(fitted, capsys, line):
    before = contents()
    assert main([*line.split(), "--overwrite"]) == 2
    assert "Choose another path" in capsys.readouterr().err
    assert contents() == before


def test_nor_does_a_call(fitted):
    before, embedding = contents(), zarr.open_array("r.zarr/embedding", mode="r")
    for call in (
        lambda: SpectralClustering(3, store="parts/r.zarr").fit("parts"),
        lambda: bigspectral.load("p.zarr").save("parts/r.zarr"),
        lambda: SpectralClustering(2, store="r.zarr", overwrite=True).fit(embedding),
        lambda: plot.write_report("r.zarr", "u.csv"),
    ):
        with pytest.raises(ValueError, match="would change"):
            call()
    assert contents() == before


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ("s3a://me:secret@b/rows/r.zarr", "s3://b/rows/", True),
        ("s3://b/rows.zarr", "s3://b/rows", False),
        ("gs://b/rows", "s3://b/rows", False),
        ("file:///data/rows/r.zarr", "/data/rows", True),
    ],
)
def test_urls_are_compared_by_their_parts(inner, outer, expected):
    assert lies_in(inner, outer) == expected


@pytest.mark.parametrize("place", ["tmp_path", pytest.param("bucket", marks=pytest.mark.slow)])
def test_a_name_that_looks_like_a_pattern_leaves_its_neighbours_alone(request, place):
    root = request.getfixturevalue(place)
    if place == "bucket":
        # An empty folder, as a web console makes one.
        fsspec.filesystem("s3").call_s3("put_object", Bucket=root[5:], Key="run1.zarr/")
    SpectralClustering(3, store=f"{root}/run1.zarr").fit(X)
    files, neighbor = fsspec.url_to_fs(f"{root}/run1.zarr", use_listings_cache=False)
    names = [name for name in files.find(neighbor) if not name.endswith("/")]
    before = files.cat(names)
    for name, k in (("run[1].zarr", 2), ("run[1].zarr", 4)):
        model = SpectralClustering(k, store=f"{root}/{name}", overwrite=True).fit(X)
        assert np.array_equal(bigspectral.load(f"{root}/{name}").labels_, model.labels_)
    assert files.cat(names) == before
