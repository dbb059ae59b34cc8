"""Whatever happens to a store's files, it gives its result or says that it is damaged."""

import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import zarr

import bigspectral
from bigspectral import SpectralClustering
from bigspectral.pipeline import fitting
from tests.conftest import act_large
from tests.problems import sheets

X = pd.DataFrame(sheets(300, columns=70)[0], index=[f"row {i}" for i in range(300)])


def fit(store, **options):
    return SpectralClustering(4, store=store, random_state=0, **options).fit(X)


def everything(path):
    model = bigspectral.load(path)
    return [
        model.labels_,
        model.confidence_,
        model.eigenvalues_,
        model.embedding_,
        model.affinity_matrix_.toarray(),
        model._model.result.ids.take(np.arange(len(X))),
        *model.predict(X[:20] + 0.1, return_confidence=True),
        model.recluster(3).labels_,
    ]


def harm(file, rng):
    data, how = bytearray(file.read_bytes()), rng.choice(["flip", "flip", "delete", "truncate"])
    at = rng.integers(len(data))
    if how == "delete":
        file.unlink()
        return
    data[at] ^= 1 << rng.integers(8)
    file.write_bytes(data if how == "flip" else data[:at])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        act_large(patch.setattr, n_blocks=2, spill=False)
        fit(path := tmp_path_factory.mktemp("damage") / "result.zarr")
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "result.zarr")


@pytest.mark.parametrize(("kind", "tries"), [("chunks", 200), ("metadata", 100)])
def test_each_harm_gives_the_same_result_or_names_the_file(path, kind, tries, record_property):
    expected, rng, outcomes = everything(path), np.random.default_rng(0), Counter()
    files = sorted(p for p in path.rglob("*") if p.is_file() and p.stat().st_size)
    files = [p for p in files if (p.name == "zarr.json") == (kind == "metadata")]
    # Most metadata is of arrays, which only plain Zarr reads, so groups are drawn more often.
    odds = np.array([1 + 4 * (b'"node_type": "group"' in p.read_bytes()) for p in files])
    for file in rng.choice(files, tries, p=odds / odds.sum()):
        saved = file.read_bytes()
        harm(file, rng)
        try:
            found = everything(path)
        except ValueError as error:
            assert re.search(f"damaged at {re.escape(str(file.parent))}", str(error))
            assert kind == "metadata" or str(file) in str(error)
            outcomes["damaged"] += 1
        else:
            assert all(map(np.array_equal, found, expected, strict=True)), file
            outcomes["same"] += 1
        file.write_bytes(saved)
    record_property(kind, dict(outcomes))
    assert outcomes["damaged"] > tries / 5


def test_a_missing_chunk_at_the_root_is_not_read_as_the_fill_value(path):
    (path / "confidence/c/0").unlink()
    with pytest.raises(ValueError, match="damaged at .*confidence/c/0"):
        bigspectral.load(path)


def test_an_array_rewritten_with_a_valid_checksum_is_damage_too(path):
    model = bigspectral.load(path)
    model.recluster(3)
    zarr.open_array(next(path.glob("blocks/*.affinity/graph.0/indices")), mode="r+")[5] = 2**30
    with pytest.raises(ValueError, match="damaged at .*indices"):
        model.recluster(3)


@pytest.mark.parametrize("chunk", ["embedding/c/0/0", "blocks/*.table/rows.1/tiles/c.0.0.0"])
def test_overwrite_mends_a_damaged_result(path, chunk):
    expected = everything(path)
    (file := next(path.glob(chunk))).write_bytes(file.read_bytes()[:-1])
    with pytest.MonkeyPatch.context() as patch:
        act_large(patch.setattr, n_blocks=2, spill=False)
        fit(path, overwrite=True)
    assert all(map(np.array_equal, everything(path), expected, strict=True))
    assert np.array_equal(zarr.open(path, mode="r")["embedding"][:], expected[3])


def test_a_run_starts_over_rather_than_resume_from_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(fitting, "make_report", None)
        fit(tmp_path)
    next(tmp_path.glob("blocks/*.affinity/graph.0/weights/c.0")).unlink()
    assert np.array_equal(fit(tmp_path).embedding_, fit(None).embedding_)
