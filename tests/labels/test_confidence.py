import numpy as np
import pytest

from bigspectral.blocks import HERE
from bigspectral.labels.confidence import assess
from bigspectral.metrics import conductance
from tests.labels.graphs import in_blocks, random_graph


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_confidence_is_the_chance_of_staying_for_two_steps(n_blocks):
    W = random_graph(60, 0.3, 0)
    labels = np.arange(60, dtype=np.int32) % 3
    staying = W.toarray() / W.sum(axis=1)[:, None] * (labels == labels[:, None])
    confidence, conductances = assess(HERE, in_blocks(W, n_blocks), labels)
    np.testing.assert_allclose(confidence, (staying @ staying).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(conductances, conductance(W, labels), rtol=1e-5)


def test_a_row_with_no_edges_has_no_confidence():
    confidence, conductances = assess(
        HERE, in_blocks(random_graph(3, 0, 0), 1), np.zeros(3, np.int32)
    )
    assert not confidence.any()
    assert conductances.tolist() == [0]
