import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from bigspectral.numerics import simd

SIXTEEN = simd.lanes(16)
SEEDS = st.integers(0, 999)


@njit
def arithmetic(x, width, out):
    a, b = simd.load(x, 1, width), simd.load(x, 20, width)
    simd.prefetch(x, 10**9)
    simd.store(out, 1, (a + b) * a - b * 2 + simd.zeros(x, width))
    simd.store(out, 21, simd.maximum(a, b) - simd.minimum(simd.full(x[0], width), a))
    return simd.below(a, b), simd.below(a, 0.5)


@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 12), (np.float64, 4)])
@given(SEEDS)
def test_arithmetic_and_comparisons(dtype, count, seed):
    x, out = np.random.default_rng(seed).normal(size=40).astype(dtype), np.zeros((2, 20), dtype)
    flags = arithmetic(x, simd.lanes(count), out)
    a, b, expected = x[1 : 1 + count], x[20 : 20 + count], np.zeros_like(out)
    expected[:, 1 : 1 + count] = (a + b) * a - b * 2, np.maximum(a, b) - np.minimum(x[0], a)
    assert_allclose(out, expected, atol=1e-5)
    assert flags == tuple((a < bound) @ 2 ** np.arange(count) for bound in (b, 0.5))


@njit
def reduce_and_round(x, words):
    vector = simd.load(x, 0, SIXTEEN)
    simd.store_bytes(words, 1, vector)
    return simd.total(vector), simd.largest(vector), simd.count_bits(simd.below(vector, 0))


@given(SEEDS)
def test_reductions_and_bytes(seed):
    x, words = np.random.default_rng(seed).integers(-128, 128, 16), np.zeros(6, np.int32)
    assert reduce_and_round(x.astype(np.float32), words) == (x.sum(), x.max(), sum(x < 0))
    assert_array_equal(words.view(np.int8), np.pad(x, 4))


@njit
def byte_products(unsigned, signed, width, out):
    sums = simd.zeros(unsigned, width)
    for word in range(len(signed)):
        codes = simd.load(unsigned, len(width) * word, width)
        sums = simd.add_byte_products(sums, codes, signed[word])
    simd.store(out, 0, simd.byte_totals(sums))


@pytest.mark.parametrize("count", [16, 32])
@given(SEEDS, st.integers(1, 200))
def test_products_of_bytes_are_exact_modulo_sixteen_bits(count, seed, n_words):
    rng, out = np.random.default_rng(seed), np.empty(count, np.float32)
    unsigned = rng.integers(0, 128, (n_words, count, 4), np.int8)
    signed = rng.integers(-128, 128, (n_words, 4), np.int8)
    byte_products(unsigned.view(np.int32), signed.view(np.int32)[:, 0], simd.lanes(count), out)
    assert_array_equal(out, np.einsum("wlb,wb->l", unsigned, signed, dtype=int).astype(np.int16))


def test_aligned_zeros_start_on_a_cache_line():
    assert all(simd.aligned_zeros((n, 3)).ctypes.data % 64 == 0 for n in range(1, 20))


@pytest.mark.slow
def test_all_of_this_holds_on_a_processor_without_extensions():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "--noconftest", "-k", "not holds"]
    options = ["-p", "no:cacheprovider", "--hypothesis-profile=ci"]
    env = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
