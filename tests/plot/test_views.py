from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from bigspectral import SpectralClustering, plot
from bigspectral.plot.charts import largest_gap

ON_AXES = [
    plot.data,
    plot.graph,
    plot.clusters,
    plot.eigenvalues,
    plot.affinity,
    plot.laplacian,
    plot.degrees,
    plot.components,
    plot.cluster_sizes,
    plot.timings,
]


@pytest.mark.parametrize("view", ON_AXES)
def test_a_view_labels_and_returns_its_axes_and_sets_no_style(view, blobs, ax):
    matplotlib.get_backend()  # Choosing one changes a parameter.
    before = matplotlib.rcParams.copy()
    assert view(blobs[2], ax) is ax
    assert ax.get_title() and ax.get_xlabel()
    assert matplotlib.rcParams == before
    assert not pyplot.get_fignums()


def test_without_axes_a_view_opens_a_figure(blobs):
    ax = plot.embedding(blobs[2])
    assert ax.name == "3d" and pyplot.get_fignums() == [ax.figure.number]
    pyplot.close(ax.figure)


def test_a_cluster_has_one_colour_in_every_view(blobs):
    X, _, model = blobs
    figure = Figure()
    flat = plot.clusters(model, figure.add_subplot(131))
    deep = plot.embedding(model, figure.add_subplot(132, projection="3d"))
    bars = plot.cluster_sizes(model, figure.add_subplot(133)).collections[0]
    for label in range(3):
        colors = flat.lines[label].get_color(), deep.lines[label].get_color()
        assert {*colors, to_hex(bars.get_facecolor()[label])} == {plot.cluster_color(label)}
        shown = flat.lines[label].get_xydata()
        np.testing.assert_allclose(shown, X[model.labels_ == label], atol=1e-5)


def test_a_hundred_clusters_all_look_different(hundred, ax):
    lines = plot.clusters(hundred[1], ax).lines
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == 100


def test_eigenvectors_share_one_scale_and_one_colour_bar(blobs):
    figure = Figure()
    assert plot.eigenvectors(blobs[2], figure) is figure
    assert len(figure.axes) == 6
    assert len({ax.collections[0].get_clim() for ax in figure.axes[:5]}) == 1


@pytest.mark.parametrize(("affinity", "first"), [("nearest_neighbors", 1), ("rbf", 2)])
def test_the_embedding_skips_the_constant_only_on_a_connected_graph(blobs, affinity, first):
    model = SpectralClustering(3, affinity=affinity, gamma=0.01, random_state=0).fit(blobs[0])
    ax = plot.embedding(model, Figure().add_subplot(projection="3d"))
    assert (ax.get_xlabel(), ax.get_zlabel()) == (
        f"eigenvector {first}",
        f"eigenvector {first + 2}",
    )
    shown = ax.lines[0].get_data_3d()[0]
    np.testing.assert_allclose(shown, model.embedding_[model.labels_ == 0, first - 1])


@pytest.mark.parametrize("view", [plot.eigenvalues, plot.eigenvectors, plot.embedding])
def test_views_of_the_spectrum_say_when_there_is_none(blobs, view):
    with pytest.raises(ValueError, match="n_components above 0"):
        view(replace(plot.subsample(blobs[2]), eigenvalues=np.empty(0)))


def test_the_embedding_refuses_flat_axes(blobs, ax):
    with pytest.raises(ValueError, match="3-D axes"):
        plot.embedding(blobs[2], ax)


@pytest.mark.parametrize(
    ("values", "gap"),
    [
        ([0, 0, 0, 0.1, 0.9], 3),
        ([0, 0.001, 0.02, 0.03, 0.1], 2),
        ([0, 0, 1e-5, 0.1], 3),
        ([0, 0, 0], None),
        ([0, 1], None),
    ],
)
def test_the_gap_is_the_largest_ratio(values, gap):
    assert largest_gap(np.array(values)) == gap


def test_the_gap_is_marked_after_the_last_cluster(blobs, ax):
    (band,) = plot.eigenvalues(blobs[2], ax).patches
    assert (band.get_x(), band.get_width()) == (3, 1)


def test_matrices_are_w_and_the_random_walk_laplacian_in_cluster_order(blobs):
    model = SpectralClustering(3, affinity="rbf", gamma=0.01, random_state=0).fit(blobs[0])
    order = np.argsort(model.labels_, kind="stable")
    W = model.affinity_matrix_.toarray()[np.ix_(order, order)]
    L = np.eye(len(W)) - W / W.sum(axis=1, keepdims=True)
    for view, expected in ((plot.affinity, W), (plot.laplacian, L)):
        shown = view(model, Figure().add_subplot()).images[0].get_array()
        np.testing.assert_allclose(shown, expected, atol=1e-6)


def test_the_degree_histogram_counts_the_whole_result(lopsided, ax):
    counts, edges, _ = plot.degrees(lopsided, ax).patches[0].get_data()
    assert counts.sum() == pytest.approx(20_000)
    mean = np.average(edges[1:] + edges[:-1], weights=counts) / 2
    assert mean == pytest.approx(lopsided.affinity_matrix_.sum() / 20_000, rel=0.05)


def test_the_confusion_matrix_shows_class_names_as_they_are(blobs, ax):
    names = np.array([r"$\oops$", "b", "c"])
    plot.confusion(blobs[2], names[blobs[1]], ax).figure.draw_without_rendering()
    np.testing.assert_array_equal(ax.images[0].get_array(), np.diag([90, 60, 30]))
    assert [label.get_text() for label in ax.get_xticklabels()] == list(names)
