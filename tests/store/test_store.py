import errno
import json
import pickle
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import zarr

import bigspectral
from bigspectral import SpectralClustering, SpectralEmbedding, build_affinity
from bigspectral.blocks import stored
from bigspectral.blocks.per_row import PerRow
from bigspectral.cli import main
from bigspectral.labels import assignment
from bigspectral.pipeline import affinity, fitting
from bigspectral.spectrum import solver
from bigspectral.store import folder as folders
from bigspectral.store import results, root_arrays, steps
from bigspectral.store.folder import Folder
from tests.problems import sheets

X = sheets(1200)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.zarr"


@pytest.fixture(params=["a disk", "an object store"])
def place(request, path):
    return str(path) if request.param == "a disk" else f"memory://{path.parent.name}/result.zarr"


def fit(store, k=6, data=X, **options):
    return SpectralClustering(k, store=store, **{"random_state": 0} | options).fit(data)


def test_plain_zarr_reads_the_result(route, path):
    model, group = fit(path), zarr.open(path, mode="r")
    for name in ("labels", "confidence", "eigenvalues", "embedding"):
        assert np.array_equal(group[name][:], getattr(model, f"{name}_"))
    assert group.attrs["format_version"] == 2
    assert group.attrs["parameters"]["n_clusters"] == group.attrs["report"]["n_clusters"] == 6
    with warnings.catch_warnings(action="error"):
        whole = zarr.open(path, mode="r", use_consolidated=False)
        assert len(whole.members(max_depth=None)) > 4


@pytest.mark.parametrize(
    "options", [{}, {"metric": "manhattan"}, {"assign_labels": "kmeans"}], ids=str
)
def test_a_saved_and_moved_model_loads_whole(route, path, options):
    model = fit(None, **options)
    model.save(path)
    loaded = bigspectral.load(shutil.move(path, path.with_name("moved.zarr")))
    assert loaded.get_params() == model.get_params()
    assert loaded.report_.to_dict() == model.report_.to_dict()
    assert getattr(loaded, "inertia_", None) == getattr(model, "inertia_", None)
    assert np.array_equal(loaded.embedding_, model.embedding_)
    assert (loaded.affinity_matrix_ != model.affinity_matrix_).nnz == 0
    assert np.array_equal(loaded.predict(X + 0.1), model.predict(X + 0.1))
    assert np.array_equal(loaded.recluster(9).labels_, model.recluster(9).labels_)


def test_a_pickle_outlives_the_store(path):
    labels = fit(path).labels_
    pickled = pickle.dumps(bigspectral.load(path))
    shutil.rmtree(path)
    assert np.array_equal(pickle.loads(pickled).predict(X), labels)


def test_an_embedding_loads_as_one(path):
    embedding = SpectralEmbedding(4, store=path).fit(X).embedding_
    assert np.array_equal(bigspectral.load(path).transform(X), embedding)


def test_the_same_call_returns_the_result_and_another_needs_overwrite(path, monkeypatch):
    first = fit(path, random_state=None)
    monkeypatch.delattr(affinity, "neighbor_lists")
    assert fit(path, random_state=None).report_.to_dict() == first.report_.to_dict()
    for change in ({"k": 3}, {"data": X + 1}, {"n_neighbors": 5}, {"random_state": 4}):
        with pytest.raises(ValueError, match="overwrite"):
            fit(path, **{"random_state": None} | change)
    assert np.array_equal(bigspectral.load(path).labels_, first.labels_)
    assert fit(path, 3, random_state=None, overwrite=True).n_clusters_ == 3


def test_changed_data_reuses_nothing_and_leaves_nothing_behind(path):
    def files():
        return sum(1 for _ in path.rglob("*"))

    other = sheets(1200, seed=1)[0]
    fit(path)
    before = files()
    assert np.array_equal(
        fit(path, data=other, overwrite=True).labels_, fit(None, data=other).labels_
    )
    assert files() == before


@pytest.mark.parametrize(
    "options", [{}, {"metric": "manhattan"}, {"affinity": "precomputed"}], ids=str
)
def test_an_input_that_changes_between_passes_is_an_error(path, monkeypatch, options):
    data = build_affinity(X[:300]).toarray() if "affinity" in options else X[:300]
    array, survey = zarr.create_array(path.with_name("in.zarr"), data=data), fitting.survey

    def survey_then_rewrite(*args):
        found = survey(*args)
        array[:] = data[::-1, ::-1]
        return found

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="input changed"):
        patch.setattr(fitting, "survey", survey_then_rewrite)
        fit(path, data=path.with_name("in.zarr"), **options)
    array[:] = data
    found = fit(path, data=path.with_name("in.zarr"), **options)
    assert np.array_equal(found.labels_, fit(None, data=data, **options).labels_)


def test_the_old_result_stays_until_the_new_one_is_complete(path, monkeypatch):
    first = fit(path)
    monkeypatch.setattr(fitting, "make_report", None)
    with pytest.raises(TypeError):
        fit(path, data=X[:900], overwrite=True)
    loaded = bigspectral.load(path)
    assert np.array_equal(loaded.predict(X), first.labels_)


def test_a_loaded_model_can_replace_its_own_store(route, path):
    fit(path)
    coarser = bigspectral.load(path).recluster(3, store=path, overwrite=True)
    assert np.array_equal(coarser.predict(X), bigspectral.load(path).labels_)


@pytest.mark.parametrize(
    "make", [lambda p: p.write_text("mine"), lambda p: zarr.save(p, X), lambda p: zarr.save(p, a=X)]
)
def test_nothing_else_is_ever_replaced(path, make):
    def contents():
        return {p: p.read_bytes() for p in path.parent.rglob("*") if p.is_file()}

    make(path)
    before = contents()
    for write in (lambda: fit(path, overwrite=True), lambda: fit(None).save(path, overwrite=True)):
        with pytest.raises(ValueError, match="not a bigspectral store"):
            write()
    assert contents() == before


def test_a_full_disk_at_any_write_resumes_to_the_same_labels(out_of_core, tmp_path, monkeypatch):
    write, budget = stored.write_whole, [10**6]

    def filling(*args):
        budget[0] -= 1
        if budget[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*args)

    monkeypatch.setattr(stored, "write_whole", filling)
    monkeypatch.setattr(folders, "write_whole", filling)
    expected = fit(tmp_path / "whole").labels_
    n_writes = 10**6 - budget[0]
    for allowed in [*np.linspace(1, n_writes - 3, 7, dtype=int), n_writes - 2]:
        budget[0], path = allowed, tmp_path / str(allowed)
        with pytest.raises(OSError, match="No space"):
            fit(path)
        with pytest.raises(ValueError, match="unfinished"):
            bigspectral.load(path)
        budget[0] = 10**6
        assert np.array_equal(fit(path).labels_, expected)
        assert 10**6 - budget[0] <= n_writes - allowed + 75, "finished steps were repeated"


def test_superseded_checkpoints_are_dropped_and_the_run_still_resumes(
    out_of_core, path, monkeypatch
):
    def kinds(pattern):
        return {file.parts[-2].split(".")[1] for file in path.glob(f"blocks/{pattern}")}

    def for_a_few_rounds(grid, null, state, *how):
        if state.iterations >= 4:
            raise InterruptedError
        return iterate(grid, null, state, *how)

    monkeypatch.setattr(solver, "_ROUND", 1)
    expected, iterate = fit(None, eigen_tol=1e-4), solver.iterate
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(solver, "iterate", for_a_few_rounds)
        fit(path, eigen_tol=1e-4)
    assert len(kinds("*.restart*/zarr.json")) > 1 == len(kinds("*.restart*/vectors.0"))
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(fitting, "make_report", None)
        fit(path, eigen_tol=1e-4)
    assert kinds("*.*/zarr.json") == {"run", "table", "affinity", "cut", "spectrum"}
    assert np.array_equal(fit(path, eigen_tol=1e-4).embedding_, expected.embedding_)


def test_the_search_resumes_from_its_last_step_alone(out_of_core, path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(affinity, "migrate", None)
        fit(path)
    saved = {file.parts[-2].split(".")[2] for file in path.glob("blocks/*.search.*/zarr.json")}
    assert saved == {"found"}
    expected = fit(None).labels_
    monkeypatch.delattr("bigspectral.neighbors.routes.plan_routes")
    assert np.array_equal(fit(path).labels_, expected)


def test_a_large_fit_with_a_store_never_brings_a_value_per_row(out_of_core, path, monkeypatch):
    rows = np.vstack([X, X[:50], np.full((1, X.shape[1]), np.nan)])
    expected = fit(None, data=rows, nan_policy="omit")
    monkeypatch.setattr("bigspectral.pipeline.result._CHUNK_BYTES", 1000)
    with monkeypatch.context() as patch:
        patch.setattr(PerRow, "load", None)
        model = fit(path, data=rows, nan_policy="omit")
        table = ["cluster", str(path.with_name("x.npy")), "-o", str(path.with_name("cli.zarr"))]
        np.save(table[1], X)
        assert main([*table, "--labels", str(path.with_name("x.csv")), "--levels", "2", "-q"]) == 0
    for found in (model, bigspectral.load(path)):
        assert np.array_equal(found.labels_, expected.labels_)
        assert np.array_equal(found.confidence_, expected.confidence_)
        assert np.array_equal(found.hierarchy_.labels(2), expected.hierarchy_.labels(2))
        assert np.array_equal(found.outlier_scores_, expected.outlier_scores_)
        assert np.array_equal(found.split(0, 2).labels_, expected.split(0, 2).labels_)
        assert found.summary().equals(expected.summary())
    assert np.array_equal(zarr.open(path, mode="r")["labels"][:], expected.labels_)


def test_a_large_rounding_leaves_its_labels_in_the_store_too(out_of_core, path, monkeypatch):
    rows = np.vstack([X, X[:50]])
    expected = fit(None, data=rows, assign_labels="kmeans")
    with monkeypatch.context() as patch:
        patch.setattr(PerRow, "load", None)
        model = fit(path, data=rows, assign_labels="kmeans")
    assert np.array_equal(model.labels_, expected.labels_)
    assert np.array_equal(model.labels_[:50], model.labels_[-50:])


KILLED = """
import os, signal, sys
from bigspectral import SpectralClustering
from bigspectral.blocks.per_row import PerRow
from bigspectral.cli import main
from bigspectral.pipeline import fitting
from bigspectral.labels import assignment
from tests.conftest import act_large
from tests.problems import sheets
act_large(setattr)
fitting.smallest_spectrum = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
SpectralClustering(6, store=sys.argv[1]).fit(sheets(1200)[0])
"""


@pytest.mark.slow
def test_a_killed_run_resumes_with_its_first_seed(path, monkeypatch):
    root = Path(__file__).parents[2]
    assert (
        subprocess.run([sys.executable, "-c", KILLED, path], cwd=root).returncode == -signal.SIGKILL
    )
    first = json.loads(next(path.glob("blocks/*.run/zarr.json")).read_text())["attributes"]
    for module, name in (
        (affinity, "build_table"),
        (affinity, "neighbor_lists"),
        (assignment, "cut"),
    ):
        monkeypatch.delattr(module, name)
    report = fit(path, random_state=None).report_
    assert report.chosen["seed"] == first["seed"]


def test_load_finds_the_old_result_or_the_new_at_every_moment(place, monkeypatch):
    old, new, seen = fit(place, 3).labels_, fit(None, 5, X[:900]).labels_, []

    def look():
        status = Folder(place).attributes()["status"]
        labels = bigspectral.load(place).labels_
        assert np.array_equal(labels, old if len(labels) == len(old) else new)
        if status == "complete":
            assert np.array_equal(zarr.open_array(f"{place}/labels", mode="r")[:], labels)
        seen.append((len(labels), status))

    def looking(function):
        return lambda *args, **options: (function(*args, **options), look())[0]

    for owner, name in ((Folder, "set_attributes"), (Folder, "remove"), (stored.Stored, "write")):
        monkeypatch.setattr(owner, name, looking(getattr(owner, name)))
    fit(place, 5, X[:900], overwrite=True)
    assert list(dict.fromkeys(seen)) == [(1200, "complete"), (900, "unfinished"), (900, "complete")]


def test_a_result_that_is_replaced_while_it_loads_gives_the_new_one(path, monkeypatch):
    fit(path, 3)
    verify = results.verify_root_arrays

    def replace_first(*args, **options):
        monkeypatch.setattr(results, "verify_root_arrays", verify)
        fit(path, 5, overwrite=True)
        return steps.read_step(Folder(path), old_step)

    old_step = Folder(path).attributes()["steps"]["result"]
    monkeypatch.setattr(results, "verify_root_arrays", replace_first)
    assert bigspectral.load(path).n_clusters_ == 5


def test_a_run_stopped_among_the_root_arrays_is_finished_by_repeating_it(path, monkeypatch):
    fit(path, 3)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(root_arrays, "embedding_chunks", None)
        fit(path, overwrite=True)
    assert zarr.open(path, mode="r").attrs["status"] == "unfinished"
    model = bigspectral.load(path)
    assert np.array_equal(model.predict(X), fit(None).labels_)
    with pytest.raises(ValueError, match="overwrite"):
        fit(path, 4)
    fit(path)
    assert np.array_equal(zarr.open(path, mode="r")["embedding"][:], model.embedding_)


def test_a_newer_store_is_refused(path):
    fit(path)
    zarr.open_group(path).attrs["format_version"] = 3
    with pytest.raises(ValueError, match="Upgrade bigspectral"):
        bigspectral.load(path)


def test_pynndescent_is_not_loaded_for_a_graph_that_is_in_the_store(out_of_core, path, monkeypatch):
    loads = []
    monkeypatch.setattr("bigspectral.pipeline.affinity.load_descent", lambda: loads.append(1))
    options = {"neighbor_search": "nndescent", "store": path, "overwrite": True, "random_state": 0}
    for n_clusters in (2, 3):
        bigspectral.SpectralClustering(n_clusters, **options).fit(X[:40])
        assert len(loads) == 1
