import errno
import json
import re
import signal
import socket
import subprocess
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from bigspectral import SpectralClustering, load, open_rows
from bigspectral.cli import arguments, main
from bigspectral.metrics import accuracy
from bigspectral.pipeline.model import Model
from tests.inputs.writers import WRITERS, cells, frame

TRUTH = np.arange(150) % 3
X = (60 * np.eye(3, 6)[TRUTH] + np.random.default_rng(0).integers(0, 20, (150, 6))).astype("u1")
FIT = "cluster x.npy -k 3 --seed 0 -o r.zarr"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)

    def command(line, status=0):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return command


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_cluster_writes_the_store_the_labels_and_json(run):
    printed = run(f"{FIT} --labels l.npy --json")
    assert json.loads(printed.out)["cluster_sizes"] == [50, 50, 50]
    assert "150 rows" in printed.err
    assert accuracy(TRUTH, np.load("l.npy")) == 1
    assert_array_equal(zarr.open("r.zarr", mode="r")["labels"][:], np.load("l.npy"))


@pytest.mark.filterwarnings("ignore:::zarr", "ignore:::anndata", "ignore:::xarray")
def test_every_format_gives_the_same_labels(run):
    run("cluster x.npy -k 5 --seed 0 --labels expected.npy")
    for name, write in WRITERS.items():
        write(Path(name), X)
        run(f"cluster {name} -k 5 --seed 0 --labels l.npy --overwrite")
        assert_array_equal(np.load("l.npy"), np.load("expected.npy"), name)


def test_quiet_prints_nothing_and_a_dry_run_writes_nothing(run):
    assert json.loads(run(f"{FIT} --labels l.csv --dry-run --json").out)
    assert list(files()) == [Path("x.npy")]
    assert run(f"{FIT} --quiet") == ("", "")


def test_the_same_commands_again_succeed(run):
    for line in [
        "cluster x.npy -k 3 -o r.zarr --labels a.parquet --report a.html",
        "recluster r.zarr -k 4 -o four.zarr --labels b.csv",
        "predict r.zarr x.npy --labels c.csv",
    ]:
        run(line)
        before = files()
        run(line)
        assert files() == before
    assert pd.read_csv("b.csv")["label"].nunique() == 4
    assert "is a result, not data" in run("cluster r.zarr -o other.zarr", 2).err
    assert "overwrite" in run("recluster r.zarr -k 5 -o four.zarr", 2).err
    assert "overwrite" in run("cluster x.npy -k 2 -o r.zarr --labels a.parquet", 2).err
    run("cluster x.npy -k 2 -o r.zarr --labels a.parquet --overwrite")
    assert pd.read_parquet("a.parquet")["label"].nunique() == 2


def test_ids_travel_and_predict_matches_columns_by_name(run):
    table = frame(X).assign(code=[f"{i:04}" for i in range(150)], note="text")
    table.to_csv("x.csv", index=False)
    table.iloc[::-1, ::-1].to_parquet("new.parquet", index=False)
    run("cluster x.csv -k 3 --id-column code --columns c0,c1,c2 -o r.zarr --labels old.csv")
    run("predict r.zarr new.parquet --labels new.csv")
    run("recluster r.zarr -k 2 --labels two.csv")
    old, new, two = (pd.read_csv(f"{name}.csv", dtype=str) for name in ("old", "new", "two"))
    assert list(old["id"]) == list(two["id"]) == list(table["code"])
    assert_array_equal(new[["id", "label"]], old[["id", "label"]][::-1])


def test_a_cube_with_gaps_gives_a_map(run):
    cube = X.T.reshape(6, 10, 15).astype(float)
    cube[2, 4, 5] = np.nan
    np.save("cube.npy", cube)
    run("cluster cube.npy -k 3 --feature-axis 0 --nan-policy omit --labels map.npy")
    labels = np.load("map.npy")
    assert np.argwhere(labels == -1).tolist() == [[4, 5]]
    assert accuracy(TRUTH, labels) == 149 / 150


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster typo.zarr -o r.zarr", "does not exist"),
        ("cluster cut.npy -o r.zarr", "truncated"),
        ("cluster nan.npy -o r.zarr --labels l.csv", "NaN|missing"),
        ("cluster x.npy -k 0 -o r.zarr", "--n-clusters"),
        ("cluster x.npy -k 151 -o r.zarr", "151"),
        ("cluster x.npy --weights odd -o r.zarr", "invalid choice"),
        ("cluster x.npy -o r.zarr --memory-limit 1MB", "MB"),
        ("cluster x.npy", "where the result goes"),
        ("cluster x.npy -o old.csv", "not a bigspectral store"),
        ("cluster x.npy -o r.zarr --labels l.xlsx", "must end in"),
        ("cluster x.npy -o r.zarr --labels no/l.csv", "no folder no"),
        ("cluster x.npy -o old.csv/r.zarr", "no folder .*old.csv"),
        ("cluster x.npy -o r.zarr --labels old.csv", "already exists"),
        ("cluster x.npy -o r.zarr --report old.csv", "already exists"),
        ("cluster x.npy -o r.zarr --labels x.npy --overwrite", "would change x.npy"),
        (
            "cluster x.h5ad --key obsp/distances --affinity precomputed -o r.zarr",
            "precomputed_near",
        ),
        ("cluster x.npy -o r.zarr --storage-options hunter2", "JSON object"),
        ("recluster typo.zarr -k 2 -o r.zarr", "typo.zarr"),
        ("predict x.npy x.npy --labels l.csv", "x.npy"),
        ("report typo.zarr -o r.html", "typo.zarr"),
        ("demo mnist --data .", "train-images"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, line, message):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-9])
    np.save("nan.npy", np.where(X == 3, np.nan, X))
    Path("old.csv").write_text("precious")
    data = cells(X)
    data.obsp["distances"] = np.eye(150)
    data.write_h5ad("x.h5ad")
    before, names = files(), set(Path().iterdir())
    printed = run(line, 2)
    assert re.fullmatch(f"bigspectral: error: .*({message}).*", printed.err.splitlines()[-1])
    assert not printed.out and "hunter2" not in printed.err
    assert files() == before and set(Path().iterdir()) == names


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
        (OSError(errno.ENOSPC, "No space left on device"), 1),
    ],
)
def test_a_stopped_run_says_how_to_resume(run, monkeypatch, mishap, status):
    def fit(*_):
        raise mishap() if callable(mishap) else mishap

    monkeypatch.setattr(Model, "fit", fit)
    assert re.fullmatch("bigspectral: .* same command again to resume.*\n", run(FIT, status).err)


@pytest.mark.slow
def test_workers_read_the_file_for_themselves(run):
    from distributed import LocalCluster

    frame(X).to_csv("x.csv", index=False)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        on_cluster = f"--scheduler {cluster.scheduler_address}"
        run(f"cluster x.csv -k 3 -o r.zarr --labels fitted.npy {on_cluster}")
        run(f"predict r.zarr x.csv --labels again.npy {on_cluster}")
        assert cluster.scheduler.n_tasks > 0
    assert accuracy(TRUTH, np.load("fitted.npy")) == accuracy(TRUTH, np.load("again.npy")) == 1


def test_a_scheduler_that_does_not_answer_gets_a_clear_message(run, monkeypatch):
    monkeypatch.setattr(arguments, "CONNECT_TIMEOUT", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        printed = run(f"{FIT} --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}", 2)
    assert "Cannot connect to a Dask scheduler" in printed.err


def test_report_scores_against_the_truth_and_explore_saves_a_picture(run):
    pd.DataFrame({"species": np.array(["ant", "bee", "wasp"])[TRUTH]}).to_csv("y.csv", index=False)
    run(FIT)
    run("report r.zarr --truth y.csv -o r.html")
    assert "Accuracy" in Path("r.html").read_text("utf-8")
    run("explore r.zarr --save r.png")
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_clusters_the_digits_and_can_be_repeated(run):
    first = run("demo -o out").out
    assert float(re.search(r"Accuracy: (\S+)", first)[1]) > 0.8
    assert Path("out/digits-report.html").is_file()
    assert run("demo -o out").out == first


def test_every_parameter_is_a_documented_option(run):
    text = run("cluster --help").out
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    names = {*signature(SpectralClustering).parameters, *signature(open_rows).parameters}
    for name in names - {"source"}:
        assert (flag := f"--{name.replace('_', '-')}") in text and flag in manual


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bigspectral", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "recluster" in done.stdout
    assert not re.search(r"\| +(numba|dask|matplotlib|sklearn|zarr)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("levels", ["auto", "12,2,3"])
def test_levels_are_more_columns_of_the_label_table(run, levels):
    run(f"{FIT} --labels l.csv --levels {levels}")
    table, tree = pd.read_csv("l.csv"), load("r.zarr").hierarchy_
    counts = tree.levels if levels == "auto" else [2, 3, 12]
    assert list(table.filter(like="level")) == [f"level_{k}" for k in counts]
    assert_array_equal(table["level_3"], table["label"])
    for k in counts:
        assert_array_equal(table[f"level_{k}"], tree.labels(k))


def test_recluster_writes_levels_with_omitted_rows_in_none(run):
    np.save("x.npy", np.where(np.arange(150)[:, None] == 7, np.nan, X))
    run(f"{FIT} --nan-policy omit")
    run("recluster r.zarr -k 4 --labels l.parquet --levels 1,9")
    table = pd.read_parquet("l.parquet")[["level_1", "label", "level_9"]]
    assert table.loc[7].tolist() == [-1] * 3
    assert table.drop(7).nunique().tolist() == [1, 4, 9]


def test_a_level_past_the_finest_is_named_and_costs_no_other(run):
    assert "no column for 500" in run(f"{FIT} --labels l.csv --levels 2,500").err
    assert list(pd.read_csv("l.csv").filter(like="level")) == ["level_2"]


@pytest.mark.parametrize(
    "options",
    ["--levels 2", "--levels 2 --labels l.npy"]
    + [f"--labels l.csv --levels {counts}" for counts in ("0", "2,", "2.5", "all")],
)
def test_levels_that_cannot_be_written_are_refused_before_the_fit(run, options):
    assert "--levels" in run(f"{FIT} {options}", 2).err
    assert list(files()) == [Path("x.npy")]


def test_a_result_with_no_eigenvectors_serves_every_command(run):
    run(f"{FIT} --n-components 0 --labels l.npy")
    run("predict r.zarr x.npy --labels p.npy")
    assert_array_equal(np.load("p.npy"), np.load("l.npy"))
    run("report r.zarr -o r.html")
    assert "data:image/" in Path("r.html").read_text("utf-8")
