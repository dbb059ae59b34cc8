"""The stored layout: that it is whole, documented, and open to plain Zarr and xarray."""

import re
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from bigspectral import SpectralClustering
from bigspectral.blocks import HERE
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.result import Grid
from bigspectral.store import schema
from bigspectral.store.checkpoints import Checkpoints
from bigspectral.store.folder import Folder
from bigspectral.store.members import Contents, Part, Public
from tests.problems import blobs

X, Y = blobs((40, 30, 20))
NAMES = [f"é{i}" for i in range(len(X))]
TREE = Hierarchy(Y.astype(np.int32), np.array([[0, 1, 0.5, 2], [2, 3, 1, 3]]), [2, 3])


@pytest.fixture(scope="module")
def model():
    return SpectralClustering(3).fit(pd.DataFrame(X, index=NAMES))._model


def saved(model, path, **changes):
    Model(replace(model.result, **changes), model.settings).save(path)
    return Model.load(path).result


def parts(part):
    yield part
    for member in part.members.values():
        yield from parts(member) if isinstance(member, Part) else ()


@pytest.mark.parametrize("kind", schema.STEPS)
def test_every_field_has_a_member_with_its_own_documented_name(kind):
    step = schema.STEPS[kind]
    for part in parts(step):
        assert {f.name for f in fields(part.kind)} - set(part.members) <= set(schema.STEPS)
    names = [member.name for member in step.flattened()]
    assert len(set(names)) == len(names)
    page = (Path(__file__).parents[2] / "docs" / "store.md").read_text("utf-8")
    assert set(names) <= set(re.findall(r"`(\w+)", page))


def test_plain_zarr_rebuilds_the_graph_and_every_array_has_a_checksum(model, tmp_path):
    model.save(tmp_path)
    root = zarr.open_group(tmp_path, mode="r", use_consolidated=False)
    for _, node in root.members(max_depth=None):
        if isinstance(node, zarr.Array):
            assert node.metadata.codecs[-1].to_dict()["name"] == "crc32c"
            assert node[...].shape == node.shape if node.ndim else np.isfinite(node[...])
    step = root["blocks"][root.attrs["steps"]["affinity"]]
    block, order = step["graph.0"], step["order"][:]
    W = csr_array((block["weights"][:], block["indices"][:], block["indptr"][:]))
    assert_array_equal(W.toarray(), model.affinity_matrix.toarray()[np.ix_(order, order)])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_xarray_opens_the_root(model, tmp_path):
    model.save(tmp_path)
    root = xr.open_zarr(tmp_path)
    assert root.embedding.dims == ("row", "component") and root.labels.dtype == np.int32
    assert_array_equal(root.labels, Y)
    assert_array_equal(root.embedding, model.embedding)
    assert root.ids.values.tolist() == NAMES


def test_the_optional_members_come_back(model, tmp_path):
    scores = np.linspace(0, 1, len(X), dtype=np.float32)
    days = np.arange("2020-01-01", "2020-01-10", dtype="M8[D]").astype("M8[ns]")
    coordinates = {"time/utc": days, "site": np.array(list("abcdefghij"))}
    grid = Grid(list(coordinates), coordinates, {"spatial_ref": {"crs_wkt": 'GEOGCRS["WGS 84"]'}})
    clustering = replace(model.result.clustering, hierarchy=TREE, outlier_scores=scores)
    result = saved(model, tmp_path, clustering=clustering, grid=grid)
    np.testing.assert_equal(vars(result.clustering.hierarchy), vars(TREE))
    np.testing.assert_equal(vars(result.grid), vars(grid))
    assert_array_equal(result.clustering.outlier_scores, scores)
    assert_array_equal(zarr.open(tmp_path, mode="r")["outlier_scores"][:], scores)


def test_a_checkpoint_keeps_the_hierarchy(model, tmp_path):
    with (folder := Folder(tmp_path)).claim():
        steps = Checkpoints(HERE, folder, "key")
        steps("cut", lambda: replace(model.result.clustering, hierarchy=TREE))
        np.testing.assert_equal(vars(steps("cut", None).hierarchy), vars(TREE))


def test_a_result_may_have_no_eigenvectors(model, tmp_path):
    spectrum = model.result.spectrum.first(HERE, 0)
    report = replace(model.result.report, eigenvalues=[])
    result = saved(model, tmp_path, spectrum=spectrum, report=report)
    assert result.spectrum.vectors[0].load().x.shape == (len(X), 0)
    assert not {"embedding", "eigenvalues"} & set(zarr.open(tmp_path, mode="r"))


def test_a_report_from_another_release_gets_defaults_and_loses_unknown_fields():
    @dataclass
    class Later:
        n_rows: int
        added: list = field(default_factory=list)

    stored = Contents({"report": {"n_rows": 5, "dropped": 1}})
    assert Public("report", Later).get(stored) == Later(5, [])
