from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from bigspectral import SpectralClustering, open_rows, plot
from bigspectral.interpret import exemplars, sources
from bigspectral.interpret.membership import as_model
from bigspectral.pipeline.model import Model
from bigspectral.plot.images import tile


def fit(X):
    return SpectralClustering(2, random_state=0).fit(X)


def first_image(ax):
    return np.asarray(ax.images[0].get_array())[:12, :10].astype(float)


def is_copy(shown, image):
    return np.corrcoef(shown.ravel(), image.ravel())[0, 1] > 0.9999


def test_tiles_run_across_and_then_down():
    grid = tile(np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1), 2)
    assert grid.tolist() == [[0, 255, 1], [255, 255, 255], [2, 255, 255]]


def test_each_montage_shows_its_own_cluster(stripes):
    figure = plot.cluster_montages(fit(stripes), Figure(), data=stripes, count=100)
    assert [ax.get_title() for ax in figure.axes] == ["Cluster 0: 60 rows", "Cluster 1: 40 rows"]
    assert is_copy(first_image(figure.axes[0]), stripes[0])
    assert is_copy(first_image(figure.axes[1]), stripes[60])


def test_images_come_from_the_fitted_file_while_it_fits_and_then_from_the_result(stripes, tmp_path):
    np.save(path := tmp_path / "images.npy", stripes)
    model = SpectralClustering(2, projection=2, random_state=0).fit(path)

    def shown():
        return first_image(plot.montage(model, Figure().add_subplot(), cluster=1))

    assert is_copy(shown(), stripes[60])
    for spoil in (*(partial(np.save, path, stripes[::step]) for step in (2, -1)), path.unlink):
        spoil()
        rebuilt = shown()
        assert not is_copy(rebuilt, stripes[60])
        assert rebuilt[6:].min() > 200 > 50 > rebuilt[:6].max()


@pytest.mark.parametrize("source", ["memory://images.npy", "simplecache::memory://images.npy"])
def test_a_url_in_a_result_is_never_opened(stripes, source, monkeypatch):
    model = as_model(fit(stripes))
    model.result = replace(
        model.result, report=replace(model.result.report, source={"source": source})
    )
    monkeypatch.setattr(sources, "open_rows", lambda **_: pytest.fail("It was opened."))
    assert sources.fitted_rows(model, None) is None


@pytest.mark.parametrize("axis", [1, 3])
def test_colour_channels_may_come_first_or_last(stripes, axis, ax):
    images = np.stack([stripes, 0 * stripes, 0 * stripes], axis)
    shown = first_image(plot.montage(fit(images), ax, data=images))
    assert is_copy(shown[..., 0], stripes[0]) and not shown[..., 1:].any()


def test_flat_rows_need_an_image_shape(stripes, ax):
    model = fit(flat := stripes.reshape(100, -1))
    with pytest.raises(ValueError, match="image_shape"):
        plot.montage(model, ax)
    assert is_copy(first_image(plot.montage(model, ax, data=flat, image_shape=(12, 10))), flat[0])


def test_other_data_than_was_fitted_is_refused(stripes, ax):
    with pytest.raises(ValueError, match=r"fitted on 100 rows"):
        plot.montage(fit(stripes), ax, data=stripes[:50])


def test_a_cube_becomes_a_map_in_the_cluster_colours(ax):
    cube = np.random.default_rng(0).normal(size=(3, 10, 20))
    cube[:, :3] += 30
    shown = plot.label_map(fit(open_rows(cube, feature_axis=0)), ax).images[0].get_array()
    assert shown.shape == (10, 20, 4)
    assert [to_hex(shown[y, 0] / 255) for y in (9, 0)] == [plot.cluster_color(i) for i in (0, 1)]


def test_doubtful_rows_are_the_least_confident_and_never_sure():
    labels, confidence = np.array([0, 0, 0, 1, 1, -1]), np.array([0.9, 0.2, 0.5, 1, 0.7, 0])
    assert [list(rows) for rows in exemplars.doubtful_rows(labels, confidence, 2)] == [[1, 2], [4]]


def test_typical_rows_are_confident_and_central(blobs):
    X, truth, model = blobs
    model, confidence = as_model(model), np.ones(len(X))
    clustering = replace(model.result.clustering, confidence=confidence)
    model = Model(replace(model.result, clustering=clustering), model.settings)
    own = np.flatnonzero(truth == 0)
    central = own[np.argsort(np.linalg.norm(X[own] - X[own].mean(axis=0), axis=1))]
    confidence[central[0]] = 0.1
    assert list(exemplars.typical_rows(model, 2)[0]) == list(central[1:3])
