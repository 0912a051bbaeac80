"""Programs that are run at many sizes: their results, and how few pipelines they build."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import ROOT, assert_close, driver, random, run, run_tests

FAMILIES = ["cpu", "gpu"]
#: The width and the hidden width.
SMALL, MINILM = (64, 96), (384, 1536)


def encode(xp, weights, tokens, mask):
    """A BERT layer with mean pooling, for NumPy or JAX."""

    def linear(name, x):
        return x @ weights[name].T + weights[f"{name} bias"]

    def normalize(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / xp.sqrt(xp.square(centred).mean(-1, keepdims=True) + 1e-12)

    x = normalize(weights["words"][tokens] + weights["places"][: tokens.shape[1]])
    query, key, value = (linear(name, x).reshape(*tokens.shape, -1, 32) for name in "qkv")
    scores = xp.einsum("bqhd,bkhd->bhqk", query, key) * 32**-0.5
    scores = xp.where(mask[:, None, None, :], scores, -np.inf)
    powers = xp.exp(scores - scores.max(-1, keepdims=True))
    attended = xp.einsum("bhqk,bkhd->bqhd", powers / powers.sum(-1, keepdims=True), value)
    x = normalize(x + linear("out", attended.reshape(x.shape)))
    x = normalize(x + linear("down", xp.tanh(linear("up", x))))
    return x, xp.where(mask[:, :, None], x, 0).mean(1)


def check_encoder(width, hidden, shapes):
    """Writes a line to standard error before each shape, among the library's log."""
    sizes = dict.fromkeys(["q", "k", "v", "out"], (width, width)) | {
        "up": (hidden, width),
        "down": (width, hidden),
    }
    weights = {"words": random((100, width)), "places": random((512, width), seed=1)}
    for seed, (name, size) in enumerate(sizes.items()):
        weights[name] = random(size, seed=seed) / np.float32(size[1] ** 0.5)
        weights[f"{name} bias"] = random(size[0], seed=seed)
    on_device = jax.device_put(weights)
    function = jax.jit(lambda *arguments: encode(jnp, *arguments))
    for shape in shapes:
        print("shape", shape, file=sys.stderr, flush=True)
        tokens, mask = random(shape, np.int32) % 100, random(shape, bool)
        mask[:, -1] = True
        for got, want in zip(
            function(on_device, tokens, mask), encode(np, weights, tokens, mask), strict=True
        ):
            assert_close(np.asarray(got), want.astype(np.float32), atol=1e-4)


def pipelines_built(model, shapes, **variables):
    """For each shape in turn, in one new process."""
    code = f"import test_varying_sizes as it; it.check_encoder({model[0]}, {model[1]}, {shapes})"
    settings = {"VKPJRT_LOG": "debug", "VKPJRT_CACHE": "false", "VKPJRT_SIZES": None} | variables
    log = run(sys.executable, "-c", code, cwd=ROOT / "tests", **settings).stderr
    counts = [re.findall(r"(\d+) of \d+ kernels were new", part) for part in log.split("shape (")[1:]]
    return [sum(map(int, found)) for found in counts]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_function_shares_its_pipelines_from_its_second_length(family):
    shapes = [(2, length) for length in (37, 61, 63, 55, 56, 62)]
    first, second, *later = pipelines_built(SMALL, shapes, VKPJRT_SCHEDULE=family)
    assert min(first, second) >= 6
    assert later == [0] * 4


def test_fixed_sizes_share_nothing():
    code = """if True:
        import jax, numpy as np
        for length in range(3, 13, 2):
            jax.jit(lambda x: x.sum(0))(np.ones((length, 64), np.float32))
    """
    for sizes, expected in [("fixed", 5), ("auto", 2), ("varying", 1)]:
        done = run(sys.executable, "-c", code, VKPJRT_LOG="debug", VKPJRT_CACHE="false", VKPJRT_SIZES=sizes)
        assert done.stderr.count("kernels were new") == expected


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_minilm_at_every_length(family):
    counts = pipelines_built(MINILM, [(1, length) for length in range(1, 129)], VKPJRT_SCHEDULE=family)
    (of_one_length,) = pipelines_built(MINILM, [(1, 128)], VKPJRT_SCHEDULE=family)
    print(f"{sum(counts)} pipelines, against {of_one_length}")
    assert sum(counts) <= 8 * of_one_length


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_small_batch_and_length(family):
    shapes = [
        (batch, length) for batch in (1, 2, 3, 12) for length in (1, 2, 3, 4, 8, 9, 12, 31, 32, 33, 260)
    ]
    assert sum(
        pipelines_built(SMALL, shapes, VKPJRT_SCHEDULE=family, VKPJRT_SIZES="varying", VKPJRT_GUARDS=1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["mesa22", "mesa26"])
def test_random_programs(family, name):
    settings = {"VKPJRT_SIZES": "varying", "VKPJRT_SCHEDULE": family, "VKPJRT_GUARDS": 1} | driver(name)
    run_tests("tests/test_random_programs.py::test_random_program", VKPJRT_TEST_PROGRAMS=200, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_template(family):
    """The two tests that are left out assert code that only fixed sizes give."""
    selection = [
        "tests/test_kernels.py",
        "tests/test_attention.py",
        "-k",
        "not (zero_padding or repeated_key)",
    ]
    run_tests(*selection, VKPJRT_SIZES="varying", VKPJRT_SCHEDULE=family, VKPJRT_GUARDS=1)
