import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from bigspectral import SpectralClustering, metrics
from bigspectral.api import stages
from bigspectral.explore import Explorer, explore
from bigspectral.explore.cached_steps import GRAPH_KINDS
from bigspectral.explore.data_sets import TOY_SETS
from bigspectral.explore.window import SIZE
from tests.layout import unreadable_text

STAGES = ["find_neighbors", "build_affinity", "smallest_eigenpairs", "assign_labels"]


@pytest.fixture
def explorer():
    return Explorer(Figure(SIZE))


@pytest.fixture(scope="module")
def shared():
    return Explorer(Figure(SIZE))


def test_controls_start_at_the_rules_of_thumb(explorer):
    values, X = explorer.values, explorer.points.values
    assert values["n_neighbors"] == 6
    assert values["sigma"] == pytest.approx(np.sort(cdist(X, X))[:, 7].mean())
    explorer.set(graph="ε")
    assert explorer.graph().plain.n_components == 1
    explorer.set(epsilon=0.999 * values["epsilon"])
    assert explorer.graph().plain.n_components == 2


def test_the_starting_count_is_right_on_every_toy_set(shared):
    for name in TOY_SETS:
        shared.set(graph="symmetric kNN", weighted=True, dimension=2, data_set=name)
        assert shared.values["n_clusters"] == (3 if name.startswith("Three") else 2)


def test_it_opens_on_the_two_moons_told_apart(explorer):
    labels = explorer.views["Clustering"]["clusters"].shown.labels
    assert metrics.accuracy(np.arange(500) < 250, labels) == 1


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("kind", GRAPH_KINDS)
def test_graphs_and_eigenvalues_follow_their_definitions(shared, kind, weighted):
    shared.set(data_set="Three Gaussians", dimension=3, graph=kind, weighted=weighted)
    shared.set(n_neighbors=40, epsilon=1.5, sigma=0.7)
    d = cdist(shared.points.values, shared.points.values)
    near = (d <= np.sort(d)[:, [40]]) & (d > 0)
    joined = {"symmetric kNN": near | near.T, "mutual kNN": near & near.T, "full": d >= 0}
    W = joined.get(kind, (d <= 1.5) & (d > 0)) * np.exp(-weighted * d**2 / (2 * 0.7**2))
    np.testing.assert_allclose(shared.graph().matrix.toarray(), W, atol=1e-5)
    degrees = W.sum(axis=1)
    expected = eigh(np.diag(degrees) - W, np.diag(degrees + (degrees == 0)))[0][:10]
    shown = shared.views["Clustering"]["eigenvalues"].axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(shown, expected, rtol=0.011, atol=1e-7)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"dimension": 3}, STAGES),
        ({"n_neighbors": 9}, STAGES[1:]),
        ({"sigma": 0.3}, STAGES[1:]),
        ({"n_clusters": 4}, STAGES[3:]),
        ({"epsilon": 0.1}, []),
        ({"view": "Graphs"}, ["build_affinity"] * 2),
    ],
)
def test_a_control_recomputes_only_the_stages_it_affects(explorer, change, expected, monkeypatch):
    ran = []
    for name in STAGES:

        def spy(*args, name=name, stage=getattr(stages, name), **options):  # noqa: B008
            ran.append(name)
            return stage(*args, **options)

        monkeypatch.setattr(stages, name, spy)
    explorer.set(**change)
    assert ran == expected


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.sampled_from(list(TOY_SETS)),
    st.sampled_from(list(GRAPH_KINDS)),
    st.booleans(),
    st.tuples(*[st.floats(0, 1)] * 5),
)
@example("Two moons, 50/50", "ε", True, (0, 1, 0, 0, 0))
@example("Three Gaussians", "full", True, (0, 1, 0, 0, 0))
@example("Three Gaussians", "full", False, (1, 1, 1, 1, 1))
def test_no_position_of_the_controls_breaks_a_view(shared, data_set, kind, weighted, positions):
    shared.set(view="Graphs", data_set=data_set, graph=kind, weighted=weighted)
    names = "dimension", "n_clusters", "sigma", "n_neighbors", "epsilon"
    for name, position in zip(names, positions, strict=True):
        shared.set(**{name: shared.controls[name].value_at(position)})
    assert not unreadable_text(shared.figure)
    shared.set(view="Clustering")
    assert not unreadable_text(shared.figure)
    rows = shared.views["Clustering"]["clusters"].shown
    assert sum(rows.cluster_sizes) == 500 and np.isfinite(rows.embedding).all()


@pytest.mark.parametrize(
    "change", [{"colour": 1}, {"graph": "x"}, {"n_clusters": 10}, {"sigma": 0}]
)
def test_a_bad_value_is_refused_and_changes_nothing(shared, change):
    before = dict(shared.values)
    with pytest.raises(ValueError, match="got"):
        shared.set(**change)
    assert shared.values == before


@pytest.mark.parametrize("n_clusters", [2, 100])
def test_no_text_overlaps_or_is_cut_off(n_clusters, tmp_path):
    rng = np.random.default_rng(0)
    X = np.repeat(3000 * rng.normal(size=(n_clusters, 4)), 1500 // n_clusters, axis=0)
    model = SpectralClustering(n_clusters, random_state=0).fit(rng.normal(X))
    explorer = explore(model, save=tmp_path / "view.png")
    assert (tmp_path / "view.png").read_bytes().startswith(b"\x89PNG")
    assert explorer.values["n_clusters"] == n_clusters
    for change in ({}, {"view": "Graphs"}, {"data_set": "Three Gaussians"}, {"view": "Clustering"}):
        explorer.set(**change)
        assert not unreadable_text(explorer.figure), change


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always have a display")
def test_without_a_display_it_says_so():
    unset = "DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND"
    env = {name: value for name, value in os.environ.items() if name not in unset}
    command = [sys.executable, "-c", "from bigspectral.explore import explore; explore()"]
    error = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120).stderr
    assert "ValueError: There is no display" in error and "--save FILE" in error
