"""The core's functions against NumPy in float64, and the checks of their arguments."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast import core
from rollcast.core import _native, stand_in
from rollcast.core.functions import exp, log, matmul, normal, sample_categorical, tanh
from rollcast.core.mlp import CoreMLP

SIZES = st.integers(1, 80) | st.sampled_from([255, 257, 400])


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def threads():
    yield core.set_threads
    core.set_threads(1)


@pytest.mark.parametrize(
    ("ours", "exact", "values"),
    [
        (exp, np.exp, np.linspace(-86, 88.7, 10**6)),
        (log, np.log, np.geomspace(1e-44, 3e38, 10**6)),
        (log, np.log, np.linspace(0.5, 2, 10**6)),
        (tanh, np.tanh, np.linspace(-20, 20, 10**6)),
        (tanh, np.tanh, np.geomspace(1e-30, 1, 10**4)),
    ],
)
def test_a_function_is_within_a_few_units_in_the_last_place(ours, exact, values):
    values = values.astype(np.float32)
    np.testing.assert_allclose(ours(values), exact(values.astype(np.float64)), rtol=4e-7)


def test_the_functions_at_their_limits():
    values, inf, nan = np.float32([-np.inf, -100, 0, 100, np.inf, np.nan]), np.inf, np.nan
    np.testing.assert_array_equal(exp(values), [0, 0, 1, inf, inf, nan])
    np.testing.assert_array_equal(tanh(values), [-1, -1, 0, 1, 1, nan])
    np.testing.assert_array_equal(log(np.float32([-1, 0, 1, inf, nan])), [nan, -inf, 0, inf, nan])


def test_normal_draws_are_the_quantiles_of_uniform_ones_even_at_both_ends():
    uniforms = np.float32([0, 2**-24, 0.001, 0.3, 0.5, 0.99, 1 - 2**-24])
    rng = type("Generator", (), {"random": lambda *_: uniforms})()
    expected = [NormalDist().inv_cdf(float(uniform) + 2**-25) for uniform in uniforms]
    np.testing.assert_allclose(normal(rng, uniforms.shape), expected, rtol=2e-6)


@settings(deadline=None, derandomize=True)
@given(SIZES, SIZES, SIZES, st.sampled_from("CF"), st.sampled_from("CF"))
def test_a_product_is_right_and_each_row_has_the_bits_that_it_has_alone(m, n, k, a_order, b_order):
    a, b = np.asarray(floats(m, k), order=a_order), np.asarray(floats(k, n), order=b_order)
    product = matmul(a, b)
    np.testing.assert_allclose(product, a.astype(float) @ b, atol=1e-6 * k + 1e-5)
    assert matmul(a[-1:].copy(), np.ascontiguousarray(b)).tobytes() == product[-1].tobytes()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("special", [1e-40, np.inf, np.nan])
def test_skipping_zeros_changes_no_bit(order, special):
    """A single row skips none. With tiny factors, some chains round to -0."""
    a, b = np.maximum(floats(70, 150) - 0.5, 0) * np.float32(1e-10), floats(150, 300)
    b[:, 5] = b[140, 200] = -special
    b[-1, 5] = special
    a[:, -1] = 0
    assert np.count_nonzero(a) < a.size / 2
    together, alone = matmul(np.asarray(a, order=order), b), np.concatenate([matmul(row[None], b) for row in a])
    np.testing.assert_array_equal(together, alone)
    assert (np.signbit(together) == np.signbit(alone))[~np.isnan(alone)].all()


def test_threads_change_no_bit_even_when_several_callers_share_them(threads):
    a, b = floats(300, 200), floats(200, 310)
    expected = matmul(a, b).tobytes()
    for count in (2, 3, 100):
        threads(count)
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(lambda _: matmul(a, b).tobytes(), range(30))) == {expected}


def test_it_releases_the_gil():
    a, result, ran, interval = floats(512, 512), np.empty((512, 512), np.float32), [], sys.getswitchinterval()
    go = threading.Event()
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    sys.setswitchinterval(1000)  # The other thread now runs only if this one gives way.
    try:
        other.start()
        go.set()
        for _ in range(2000):
            _native.matmul(a, a, result)
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("implementation", [_native, stand_in])
def test_samples_follow_the_softmax_and_never_take_a_forbidden_option(implementation):
    logits = np.tile(np.float32([-np.inf, 1000, -np.inf, 1001, -np.inf]), (1001, 1))
    choices, log_probs = np.empty(1001, np.int64), np.empty(1001, np.float32)
    implementation.sample(logits, np.linspace(0, 1 - 2**-53, 1001), choices, log_probs)
    assert np.bincount(choices, minlength=5).tolist() == [0, 269, 0, 732, 0]
    np.testing.assert_allclose(np.exp(log_probs[[0, -1]]), [1 / (1 + np.e), np.e / (1 + np.e)], rtol=1e-6)


def test_a_nan_is_passed_on():
    assert np.isnan(sample_categorical(np.float32([[0, np.nan]]), np.random.default_rng(0))[1])


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_stand_in_computes_what_the_core_does(activation):
    mlp, outputs = CoreMLP([5, 33, 7, 2], activation).initialize(np.random.default_rng(0), None), floats(9, 2)
    stand_in.mlp_forward((mlp.sizes, activation == "tanh", mlp.parameters, floats(9, 5), None, outputs))
    np.testing.assert_allclose(outputs, mlp.infer(floats(9, 5)), atol=1e-6)


@pytest.mark.parametrize("sizes", [(1, 1), (4, 64), (64, 3), (100, 100)])
def test_initial_weights_are_orthogonal(sizes):
    mlp = CoreMLP(sizes, "tanh").initialize(np.random.default_rng(0), 3)
    assert np.linalg.svd(mlp.views(mlp.parameters)["0.weight"], compute_uv=False) == pytest.approx(3, rel=1e-5)


SQUARE, VECTOR = floats(4, 4), floats(16)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("matmul", (SQUARE, floats(3, 4), VECTOR), "b must have as many rows"),
        ("matmul", (SQUARE, SQUARE, floats(15)), "result has the wrong size"),
        ("matmul", (SQUARE, SQUARE, SQUARE), "result overlaps"),
        ("matmul", (SQUARE.astype(float), SQUARE, VECTOR), "a must be float32"),
        ("matmul", (SQUARE.astype(">f4"), SQUARE, VECTOR), "a must be float32"),
        ("matmul", (floats(4, 8)[:, ::2], SQUARE, VECTOR), "a must be a contiguous matrix"),
        ("matmul", (VECTOR, SQUARE, floats(4)), "a must be a contiguous matrix"),
        ("matmul", (None, SQUARE, VECTOR), "a must be a contiguous array"),
        ("apply", (0, VECTOR, np.frombuffer(bytes(64), "f4")), "results must be a writable"),
        ("apply", (9, VECTOR, SQUARE), "function is unknown"),
        ("mlp_forward", (((4,), True, VECTOR, SQUARE, floats(0), floats(4)),), "sizes must have 2 to 41"),
        ("mlp_forward", (((4, -1), True, VECTOR, SQUARE, floats(0), floats(4)),), "sizes must be integers"),
        ("mlp_forward", (((4, "1"), True, VECTOR, SQUARE, floats(0), floats(4)),), "sizes must be integers"),
        ("mlp_forward", (((3, 4), True, VECTOR, SQUARE, floats(0), floats(4, 4)),), "inputs has the wrong number"),
        ("mlp_forward", (((4, 4), True, VECTOR, SQUARE, floats(0), floats(4, 4)),), "parameters has the wrong size"),
        ("mlp_backward", (VECTOR,), "each network must be a tuple"),
        ("mlp_backward", (), "takes 1 to 4 networks"),
        ("evaluate_choices", (SQUARE, np.arange(1, 5), floats(36), floats(4)), "choices must be among the options"),
        ("sample", (SQUARE, floats(4), np.empty(4, int), floats(4)), "uniforms must be float64"),
        ("adam", (floats(4), floats(4), floats(4), floats(4), 0, 0.1, 1e-5, 1), "step must be at least 1"),
        ("lerp", (VECTOR, floats(3), 0.5), "sources has the wrong size"),
        ("set_threads", (0,), "at least 1"),
        ("use_instruction_set", ("mmx",), "does not have mmx"),
    ],
)
def test_a_bad_argument_is_refused_by_name(function, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(_native, function)(*arguments)
