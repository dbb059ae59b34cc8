import os
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes, integer_dtypes

from bigspectral.blocks import (
    Engine,
    Held,
    Values,
    Wanted,
    codec,
    drained,
    fetch,
    joined,
    slices,
    take_rows,
)
from bigspectral.blocks.exchange import Halo
from bigspectral.blocks.per_row import in_blocks, send_rows
from bigspectral.blocks.refs import Spilled
from bigspectral.blocks.scratch import Scratch
from bigspectral.numerics.groups import offsets


@given(arrays(integer_dtypes() | floating_dtypes(), array_shapes(min_dims=0, min_side=0)))
def test_a_block_survives_encoding(array):
    block = codec.decode(b"".join(codec.encode({"odd": np.ones(3, "u1"), "array": array})))
    np.testing.assert_array_equal(block["array"], array, strict=True)


def test_a_spilled_block_leaves_no_file(tmp_path):
    spilled = Spilled(Scratch(str(tmp_path)), Values(np.arange(5)))
    assert not list(tmp_path.iterdir())
    assert spilled.load().x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux frees a part of a file.")
def test_a_spilled_block_frees_its_disk_once_no_array_of_it_is_in_use(tmp_path):
    scratch, rows = Scratch(str(tmp_path)), np.arange(1 << 17)
    first, second = (Spilled(scratch, Values(rows)) for _ in range(2))
    in_use = first.load().x[5:]
    del first
    assert np.array_equal(in_use, rows[5:])
    del in_use
    assert 512 * os.fstat(scratch.file.fileno()).st_blocks < 1.1 * rows.nbytes
    assert np.array_equal(second.load().x, rows)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_frees_no_block_of_its_parent(tmp_path):
    spilled = Spilled(Scratch(str(tmp_path)), Values(np.arange(1 << 17)))
    if not (child := os.fork()):
        del spilled
        os._exit(0)
    os.waitpid(child, 0)
    assert np.array_equal(spilled.load().x, np.arange(1 << 17))


def test_drained_blocks_go_as_their_tasks_end():
    blocks = [Held(Values(np.arange(3))) for _ in range(4)]
    alive = weakref.WeakSet(blocks)
    counts = Engine().map(lambda _: Values(np.array([len(alive)])), drained(blocks))
    assert Engine().gather(counts).tolist() == [4, 3, 2, 1]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 99))
def test_fetched_rows_equal_plain_indexing(sizes, seed):
    rng, bounds = np.random.default_rng(seed), offsets(sizes)
    values = rng.normal(size=(bounds[-1], 2))
    blocks = [Held(Values(part)) for part in np.split(values, bounds[1:-1])]
    numbers = [rng.integers(-1, len(values), 6).astype(np.int32) for _ in range(3)]
    fetched = Engine().gather(take_rows(Engine(), blocks, bounds, numbers))
    padded = np.vstack([values, [np.nan, np.nan]])
    np.testing.assert_array_equal(fetched, padded[np.concatenate(numbers)])


def test_the_shuffle_sends_each_range_to_its_target():
    sources = [Held(Values(np.array([1, 2, 3]))), Held(Values(np.array([4, 5])))]
    pieces = slices(sources, Values, np.array([[0, 1, 1, 3], [0, 2, 2, 2]]))
    assert [b.x.tolist() for b in Engine().collect(joined, pieces)] == [[1, 4, 5], [], [2, 3]]


def test_threads_return_results_in_block_order_and_pass_errors_on():
    engine = Engine()
    engine.follow(threads=3)
    assert engine.collect(abs, range(-20, 0)) == list(range(20, 0, -1))
    with pytest.raises(ZeroDivisionError):
        engine.collect(divmod, [1, 1], [1, 0])
    engine.close()


@given(st.integers(1, 20), st.integers(1, 4), st.integers(1, 25), st.integers(0, 99))
def test_sent_rows_stand_at_their_numbers_and_are_sliced_unloaded(n, n_blocks, size, seed):
    rng, bounds = np.random.default_rng(seed), np.linspace(0, n, n_blocks + 1).astype(int)
    values, numbers, expected = rng.normal(size=n), rng.permutation(n + 3)[:n], np.full(n + 3, -1.0)
    expected[numbers] = values
    sources = in_blocks(values, bounds), in_blocks(numbers, bounds)
    sent, span = send_rows(Engine(), *sources, n + 3, size, -1), slice(*rng.integers(n + 5, size=2))
    np.testing.assert_array_equal(sent[span], expected[span], strict=True)
    assert "whole" not in vars(sent)
    np.testing.assert_array_equal(sent + 1, expected + 1, strict=True)
    assert sent[numbers].tolist() == values.tolist() and sent.max() == expected.max()


def test_send_lists_are_made_once_and_go_with_their_graph():
    engine, values = Engine(), [Held(Values(np.array([5, 6]))), Held(Values(np.array([7])))]
    halos = [Held(Halo(np.array([2]))), Held(Halo(np.array([0, 1])))]
    wanted = Wanted.of(engine, halos, np.array([0, 2, 3]))
    for _ in range(2):
        found = engine.collect(lambda pieces: [*np.concatenate([*pieces])], fetch(values, wanted))
        assert found == [[7], [5, 6]]
        for block in halos:
            block.block = None
    del wanted
    assert not engine._derived
