from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bigspectral.metrics import accuracy, conductance, confusion, confusion_matrix


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_accuracy_is_the_best_over_all_renamings(pairs):
    truth, labels = np.array(pairs).T
    best = max(np.mean(np.array(names)[labels] == truth) for names in permutations(range(4)))
    assert accuracy(truth, labels) == pytest.approx(best)


def test_noise_is_left_out_and_omitted_rows_are_wrong():
    assert accuracy([0, 0, 1, -1], [1, 1, 0, 1]) == 1
    assert accuracy([0, 0, 1, 1], [0, 0, -1, -1]) == 0.5


def test_matched_clusters_lie_on_the_diagonal():
    truth, labels = np.array(["b", "b", "a", "a", "a"], object), [0, 0, 2, 2, 1]
    assert confusion_matrix(truth, labels).tolist() == [[2, 0, 1], [0, 2, 0]]
    assert str(confusion(truth, labels)).splitlines()[0].split()[-3:] == ["2", "0", "1"]


def test_conductance_of_two_triangles_with_one_bridge():
    graph = np.kron(np.eye(2), 1 - np.eye(3))
    graph[2, 3] = graph[3, 2] = 1
    assert conductance(graph, [0, 0, 0, 1, 1, 1]) == pytest.approx([1 / 7, 1 / 7])
    assert conductance(graph, [0] * 6) == [0]


def test_labels_of_another_length_are_refused():
    with pytest.raises(ValueError, match="2 true labels for 3 rows"):
        accuracy([0, 1], [0, 1, 1])
