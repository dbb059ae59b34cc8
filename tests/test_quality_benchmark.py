import json
import sys

import numpy as np
import pytest

from benchmarks import quality
from benchmarks.quality_data import Case, blobs, unequal_subset
from benchmarks.quality_scores import ari_outside_division, class_f1, scores
from benchmarks.quality_tables import tables
from bigspectral import SpectralClustering


def test_class_f1_weighs_classes_alike_and_skips_tiny_ones():
    truth = np.repeat([0, 1, 2], [20, 5, 4])
    labels = np.repeat([0, 1], [25, 4])
    assert class_f1(truth, labels) == pytest.approx((40 / 45 + 10 / 30) / 2)


def test_rows_without_a_class_are_counted_but_not_scored():
    truth, labels = np.repeat([0, 1, -1, -1], 5), np.repeat([1, 0, 0, 2], 5)
    assert scores(truth, [labels]) == {"ari": 1, "f1": 1, "nmi": 1, "counts": [3]}


def test_a_step_is_judged_outside_the_one_divided_cluster():
    coarse = np.repeat([0, 1, 2], [8, 2, 2])
    assert ari_outside_division(coarse, np.repeat([3, 1, 0, 2], [4, 4, 2, 2])) == 1
    crossed = np.r_[np.repeat([3, 1], 4), 0, 2, 0, 2]
    assert ari_outside_division(coarse, crossed) == pytest.approx(-0.5)


def test_an_unequal_subset_falls_by_ten_to_one():
    y = np.repeat([-1, 0, 1, 2, 3], [500, 200, 49, 300, 100])
    subset = unequal_subset(Case("set", np.arange(len(y)), y))
    assert np.bincount(subset.y).tolist() == [95, 0, 300, 30]
    assert np.array_equal(y[np.unique(subset.X)], subset.y)


def test_the_given_count_may_be_a_recluster_of_the_chosen_one():
    X = blobs("blobs", [150] * 4, 1, 5, 3, np.random.default_rng(0)).X
    chosen = SpectralClustering(n_components=0, random_state=0).fit(X)
    given = SpectralClustering(6, n_components=0, random_state=0).fit(X)
    assert np.array_equal(chosen.recluster(6).labels_, given.labels_)


def test_the_page_shows_the_stored_results():
    page = (quality.ROOT / quality.PAGE).read_text("utf-8")
    stored = json.loads((quality.ROOT / quality.RESULTS).read_text("utf-8"))
    assert [name for name, text in tables(stored).items() if text not in page] == []


def test_a_trial_adds_our_figures_and_keeps_the_others(tmp_path, monkeypatch):
    case = blobs("apart", [60, 40, 30], 1, 5, 20, np.random.default_rng(0))
    (tmp_path / "cells").mkdir()
    np.savez(tmp_path / "cells" / "apart.npz", X=case.X, y=case.y)
    before = json.loads((quality.ROOT / quality.RESULTS).read_text("utf-8"))
    words = ["--suites", "field", "--methods", "bigspectral", "Leiden at k"]
    folders = ["--data", str(tmp_path), "--home", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["quality", *words, *folders])

    quality.main()

    after = json.loads((tmp_path / quality.RESULTS).read_text("utf-8"))
    assert after["field"].pop("apart")["steadiness"]["counts"] == [3] * 5
    assert after == before
    page = (tmp_path / quality.PAGE).read_text("utf-8")
    assert "| apart | 3 | 1.00 / 1.00 | – | 1.00 / 1.00 | 1.00 / 1.00 (3) |" in page
    assert "| apart | 3, 3, 3, 3, 3 | 0% |" in page
