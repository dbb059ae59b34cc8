import runpy
from pathlib import Path

import numpy as np
import pytest

from bigspectral import metrics
from tests.shared_data import DATA, needs_data

pytestmark = needs_data


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_ninety_digits_gives_the_published_figures():
    script = example("ninety_digits")
    images, truth = script["load"](DATA / "mnist")
    model = script["textbook"](images, 3)
    published = [17.9375, 7.44538, 11.2192, 13.4635, 17.5636, 11.1902, 20.0574, 13.0212]
    degrees = model.affinity_matrix_.sum(axis=1)
    assert np.abs(degrees[:, None] - published).min(axis=0).max() < 6e-5
    np.testing.assert_allclose(model.embedding_[:, 0], 90**-0.5, rtol=1e-5)
    assert model.report_.cluster_sizes == [45, 33, 12]
    assert model.inertia_ == pytest.approx(0.42863, abs=1e-5)
    found = metrics.confusion_matrix(truth, model.labels_)[[1, 0, 2]].T
    assert sorted(found.tolist()) == [[0, 12, 0], [0, 15, 18], [30, 3, 12]]


def test_ninety_digits_writes_its_pictures(tmp_path, capsys):
    example("ninety_digits")["main"](DATA / "mnist", tmp_path)
    names = {"images", "affinity", "laplacian", "eigenvalues"}
    names |= {f"{run}_{v}" for run in ("k3", "k9", "defaults") for v in ("clusters", "confusion")}
    assert {path.stem for path in tmp_path.glob("*.png")} == names
    assert "Versions: bigspectral" in capsys.readouterr().out


@pytest.mark.slow
def test_mnist_writes_its_picture_and_report(tmp_path):
    example("mnist")["main"](DATA / "mnist", tmp_path)
    assert (tmp_path / "mnist.png").read_bytes().startswith(b"\x89PNG")
    assert "10 clusters" in (tmp_path / "report.html").read_text("utf-8")
