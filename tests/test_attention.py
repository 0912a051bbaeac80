"""Attention, in the ways that people write it: that it is one kernel, and that the results are right."""

import functools
import os
import re
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dumps import Dump
from helpers import assert_close, assert_matches_cpu, driver, parent_only, random, run_on, run_tests, slow

PROFILE = os.environ.get("VKPJRT_PROFILE")
on_a_large_gpu = pytest.mark.skipif(PROFILE != "h100", reason="test_on_other_targets runs it")
#: How each profile's matrix units do attention on Mesa 26, which has `VK_NV_cooperative_matrix2`.
MATRIX_TILINGS = {
    "h100": r"cooperative [^,]*, scores in registers",
    "gfx1201-matrix2": r"cooperative [^,]*, transposed scores in registers",
    "ampere-nvk": r"cooperative [^,]*, \d+ columns",
}
on_matrix_units = pytest.mark.skipif(PROFILE not in MATRIX_TILINGS, reason="test_on_other_targets runs it")
TOLERANCES = {np.float32: 5e-5, np.float16: 4e-3, jnp.bfloat16: 3e-2}


@parent_only
@pytest.mark.parametrize(
    ("name", "settings", "selection"),
    [
        ("mesa26", {"VKPJRT_PROFILE": "h100"}, "test_"),
        slow("mesa26", {"VKPJRT_PROFILE": "gfx1201-matrix2"}, "matrix_units and (dropout or not written)"),
        (
            "mesa26",
            {"VKPJRT_PROFILE": "ampere-nvk"},
            "(matrix_units and (dropout or not written)) or (no_key and 40-float16)",
        ),
        slow("mesa26", {"VKPJRT_PROFILE": "adreno740"}, "shapes or no_key"),
        slow("mesa26", {"VKPJRT_SCHEDULE": "gpu", "LP_NATIVE_VECTOR_WIDTH": 128}, "shapes and float32"),
        slow("mesa26", {"VKPJRT_SCHEDULE": "gpu", "LP_NATIVE_VECTOR_WIDTH": 512}, "shapes and float32"),
        ("mesa22", {"VKPJRT_SCHEDULE": "cpu"}, "(shapes and float32) or no_key or any_length"),
        slow("mesa22", {"VKPJRT_SCHEDULE": "gpu"}, "(shapes and float32) or no_key or any_length"),
        slow("swiftshader", {"VKPJRT_SCHEDULE": "cpu"}, "written"),
        slow("swiftshader", {"VKPJRT_SCHEDULE": "gpu"}, "no_key"),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else value.split()[0],
)
def test_on_other_targets(name, settings, selection, tmp_path):
    settings = {"VKPJRT_SCHEDULE": "auto", "MESA_SHADER_CACHE_DIR": tmp_path} | settings
    run_tests(__file__, "-k", selection, VKPJRT_GUARDS=1, **settings, **driver(name))


def heads(queries, keys, width, count=2, key_count=None, dtype=np.float32):
    shapes = [(queries, count, width), *[(keys, key_count or count, width)] * 2]
    return [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def assert_fused(function, *arguments, kernel="", atol=5e-5):
    """No other kernel has a product, so the scores are not stored."""
    dump = Dump(function, *arguments)
    if dump.is_gpu_family or dump.capabilities["max_texels"]:
        assert any(re.match(f"flash-attention .*{kernel}", it) for it in dump.kernels), dump.kernels
        assert not any(it.startswith(("gemm", "gemv")) for it in dump.kernels), dump.kernels
    assert_matches_cpu(function, *arguments, atol=atol)
    return dump


def plain_attention(q, k, v, visible):
    """As `jax.nn.dot_product_attention`, whose 16-bit algorithms the CPU back end lacks."""
    grouped = q.reshape(len(q), k.shape[1], -1, q.shape[-1])
    scores = jnp.einsum("qkgd,skd->kgqs", grouped, k, preferred_element_type=np.float32) / q.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e9)).astype(v.dtype)
    return jnp.einsum("kgqs,skd->qkgd", weights, v).reshape(q.shape)


def powers(x):
    return jnp.exp(x - x.max(-1, keepdims=True))


def safe_softmax(x):
    """PyTorch's."""
    return jnp.where((x == -jnp.inf).all(-1, keepdims=True), 0, jax.nn.softmax(x))


def dropout(weights):
    return jnp.where(jax.random.bernoulli(jax.random.key(1), 0.8, weights.shape), weights / 0.8, 0)


#: From the scores and a mask in which some queries see no key, to the weights.
SOFTMAXES = {
    "minus_infinity": lambda x, m: jax.nn.softmax(jnp.where(m, x, -jnp.inf)),
    "lowest": lambda x, m: jax.nn.softmax(jnp.where(~m, jnp.finfo(x.dtype).min, x)),
    "added": lambda x, m: jax.nn.softmax(x + jnp.where(m, 0, jnp.finfo(x.dtype).min)),
    "where": lambda x, m: jax.nn.softmax(x, where=m),
    "zeroed": lambda x, m: jnp.where(m, jax.nn.softmax(jnp.where(m, x, -1e9)), 0),
    "multiplied": lambda x, m: jax.nn.softmax(jnp.where(m, x, -1e9)) * m,
    "safe": lambda x, m: safe_softmax(x + jnp.where(m, 0, -jnp.inf)),
    "capped": lambda x, m: jax.nn.softmax(jnp.where(m, 2 * jnp.tanh(x / 2), -1e30)),
    "biased": lambda x, m: jax.nn.softmax(jnp.where(m, x - 0.1 * jnp.arange(x.shape[-1]), -1e9)),
    "reciprocal": lambda x, m: powers(y := jnp.where(m, x, -1e9)) * (1 / powers(y).sum(-1, keepdims=True)),
    "dropout": lambda x, m: dropout(jax.nn.softmax(jnp.where(m, x, -1e9))),
}


@pytest.mark.parametrize("softmax", SOFTMAXES)
def test_written_by_hand(softmax):
    def attend(q, k, v):
        visible = jnp.arange(70) < 2 * jnp.arange(37)[:, None] - 5
        weights = SOFTMAXES[softmax](jnp.einsum("qhd,khd->hqk", q, k) / 4, visible)
        return jnp.einsum("hqk,khd->qhd", weights, v)

    assert_fused(attend, *heads(37, 70, 16), kernel="skips hidden keys")


@on_matrix_units
@pytest.mark.parametrize("softmax", ["zeroed", "safe", "dropout"])
def test_written_for_matrix_units(softmax):
    def attend(q, k, v):
        visible = jnp.arange(70) < 2 * jnp.arange(37)[:, None] - 5
        scores = jnp.einsum("qhd,khd->hqk", q, k, preferred_element_type=np.float32)
        return jnp.einsum("hqk,khd->qhd", SOFTMAXES[softmax](scores / 4, visible).astype(v.dtype), v)

    arguments = heads(37, 70, 16, dtype=np.float16)
    assert_fused(attend, *arguments, kernel=MATRIX_TILINGS[PROFILE], atol=TOLERANCES[np.float16])


@on_matrix_units
@pytest.mark.parametrize(("keys", "width", "is_masked"), [(45, 20, True), (64, 16, False), (1001, 22, True)])
def test_matrix_units_with_stored_logits_of_any_size(keys, width, is_masked):
    def attend(q, k, v, bias, mask, scale):
        logits = jnp.einsum("qhd,khd->hqk", q, k, preferred_element_type=np.float32) * scale + bias
        weights = jax.nn.softmax(jnp.where(mask, logits, -1e9) if is_masked else logits)
        return jnp.einsum("hqk,khd->qhd", weights.astype(v.dtype), v)

    q, k, v = heads(35, keys, width, dtype=np.float16)
    bias, mask = random((35, keys)), random((35, keys), bool)
    bias[0], bias[1, 1:], bias[2, 5], bias[3, 7], bias[4, -1] = -np.inf, -np.inf, np.nan, np.inf, 3e38
    mask[:5], mask[5] = True, False
    # The sum of these is far over the largest f16.
    v[..., 0] = 60_000
    kernel = MATRIX_TILINGS[PROFILE] + ".* keys split" * (keys > 1000)
    assert_fused(attend, q, k, v, bias, mask, np.float32(0.2), kernel=kernel, atol=TOLERANCES[np.float16])


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_written_with_a_16_bit_softmax(dtype):
    def attend(q, k, v):
        return jax.nn.softmax(q @ k.mT * 0.25, where=jnp.tri(40, dtype=bool)) @ v

    arguments = [random((3, 40, 16), dtype, seed) for seed in range(3)]
    assert_fused(attend, *arguments, kernel="skips", atol=TOLERANCES[dtype])


def test_written_with_the_division_last():
    def attend(q, k, v):
        weights = powers(jnp.einsum("qhd,khd->hqk", q, k))
        return jnp.einsum("hqk,khd->qhd", weights, v) / weights.sum(-1).T[..., None]

    assert_fused(attend, *heads(20, 50, 8))


@pytest.mark.parametrize("queries", [1, 40])
def test_written_with_repeated_key_heads(queries):
    def attend(q, k, v):
        k, v = (jnp.repeat(it, 3, axis=1) for it in (k, v))
        return jnp.einsum("hqk,khd->qhd", jax.nn.softmax(jnp.einsum("qhd,khd->hqk", q, k) / 4), v)

    assert_fused(attend, *heads(queries, 50, 16, 6, 2), kernel="subgroup-tile 3x" if queries == 1 else "")


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True, "local_window_size": (9, 0)},
        {"bias": random((2, 6, 33, 33)), "mask": random((2, 1, 33, 33), bool)},
        {"query_seq_lengths": np.int32([20, 33]), "key_value_seq_lengths": np.int32([33, 7])},
    ],
    ids=lambda options: next(iter(options)),
)
def test_written_with_jax_nn(options):
    arguments = [random((2, 33, count, 16), seed=seed) for seed, count in enumerate([6, 2, 2])]
    assert_fused(functools.partial(jax.nn.dot_product_attention, **options), *arguments, kernel="skips")


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("queries", "keys", "width", "count"),
    [(1, 700, 64, 6), (2, 45, 22, 2), (70, 131, 20, 4), (33, 48, 256, 2)],
)
def test_shapes(queries, keys, width, count, dtype):
    def attend(q, k, v, start):
        return plain_attention(q, k, v, jnp.arange(keys) <= start + jnp.arange(queries)[:, None]) + 1

    arguments = (*heads(queries, keys, width, count, 2, dtype), np.int32(keys // 3))
    uses_matrix_units = PROFILE in MATRIX_TILINGS and dtype == np.float16 and queries > 8
    assert_fused(attend, *arguments, kernel="cooperative" * uses_matrix_units, atol=TOLERANCES[dtype])


@pytest.mark.parametrize("seed", range(int(os.environ.get("VKPJRT_TEST_PROGRAMS", 36)) // 6))
def test_any_layout(seed):
    """Batch, key head, group, query, key and width, in any order."""
    chance = Random(seed)
    choices = {
        "b": [1, 2],
        "k": [1, 3],
        "g": [1, 2, 5],
        "q": [2, 9, 35],
        "s": [17, 64, 90],
        "d": [3, 16],
        "e": [5, 8],
    }
    sizes = {axis: chance.choice(options) for axis, options in choices.items()}
    q, k, v, logits, result = (
        "".join(chance.sample(it, len(it))) for it in ["bkgqd", "bksd", "bkse", "bkgqs", "bkgqe"]
    )

    def attend(queries, keys, values, visible):
        scores = jnp.where(visible, jnp.einsum(f"{k},{q}->{logits}", keys, queries), -1e9)
        return jnp.einsum(f"{logits},{v}->{result}", jax.nn.softmax(scores, logits.index("s")), values)

    arguments = [random([sizes[axis] for axis in axes], seed=seed) for axes in (q, k, v)]
    assert_fused(attend, *arguments, random([sizes[axis] if axis in "bqs" else 1 for axis in logits], bool))


def test_any_length():
    def attend(q, k, v):
        return plain_attention(q, k, v, jnp.arange(150_000) >= 149_000 * jnp.arange(3)[:, None])

    assert_fused(attend, *heads(3, 150_000, 4, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("queries", [3, 40])
def test_a_query_that_sees_no_key_gets_the_mean(queries, dtype):
    """So does one whose keys are all as unlikely as the hidden ones."""

    def attend(q, k, v, lengths, bias):
        scores = jnp.einsum("qhd,khd->hqk", q, k, preferred_element_type=np.float32) + bias[:, None]
        weights = jax.nn.softmax(jnp.where(jnp.arange(600) < lengths[:, None], scores, -1e9))
        return jnp.einsum("hqk,khd->qhd", weights.astype(dtype), v)

    q, k, v = heads(queries, 600, 8, dtype=dtype)
    lengths, bias = np.resize(np.int32([0, 90, 50]), queries), np.resize(np.float32([0, 0, -1e9]), queries)
    assert_fused(attend, q / 8, k, v + 1, lengths, bias, kernel="skips", atol=TOLERANCES[dtype])


@pytest.mark.parametrize(("queries", "dtype"), [(1, np.float32), (40, np.float32), (40, np.float16)])
def test_the_empty_part_of_a_cache_is_not_read(queries, dtype):
    def attend(q, k, v, length):
        return plain_attention(q, k, v, jnp.arange(2048) < length)

    q, k, v = heads(queries, 2048, 16, dtype=dtype)
    expected = run_on("cpu", attend, q, k, v, np.int32(100))
    k[1024:] = v[1024:] = np.nan
    assert_close(run_on("vulkan", attend, q, k, v, np.int32(100)), expected, atol=TOLERANCES[dtype])


@pytest.mark.parametrize("size", [3e38, 1e-30])
@pytest.mark.parametrize("keys", [64, 2000])
def test_averages_of_values_of_any_size(keys, size):
    logits, values = random((32, keys)), (np.linspace(0.5, 1, 8 * keys) * size).astype(np.float32)
    # No key at all gives NaN, as it does unfused, and so does a logit of NaN or infinity.
    logits[0], logits[1], logits[2, 1:], logits[3, 5], logits[4, 7] = 0, -np.inf, -np.inf, np.nan, np.inf
    assert_matches_cpu(lambda x, v: jax.nn.softmax(x) @ v, logits, values.reshape(keys, 8), atol=0)


def test_a_mask_made_from_the_scores_is_right():
    def attend(q, k, v):
        scores = q @ k.T
        return jax.nn.softmax(jnp.where(scores > -1, scores, -1e9)) @ v

    arguments = [np.round(random((40, 8), seed=seed)) for seed in range(3)]
    assert "skips" not in "".join(assert_fused(attend, *arguments).kernels)


def test_a_softmax_over_the_queries_is_not_attention():
    def mix(x, v):
        return jax.nn.softmax(x, axis=0) @ v

    arguments = random((40, 40)), random((40, 8))
    assert "flash" not in "".join(Dump(mix, *arguments).kernels)
    assert_matches_cpu(mix, *arguments)


@on_a_large_gpu
@pytest.mark.parametrize(
    ("queries", "keys", "width", "dtype", "tiling"),
    [
        (300, 4096, 64, np.float32, "shared-tile"),
        (45, 1001, 22, np.float16, "cooperative"),
        (1, 9001, 64, np.float32, "subgroup-tile"),
    ],
)
def test_split_keys(queries, keys, width, dtype, tiling):
    def attend(q, k, v):
        # Whole parts of the keys are hidden from every query, and the last query sees a single key.
        return plain_attention(q, k, v, jnp.arange(keys) >= keys - queries + jnp.arange(queries)[:, None])

    arguments = heads(queries, keys, width, dtype=dtype)
    dump = assert_fused(attend, *arguments, kernel=f"{tiling} .* keys split", atol=TOLERANCES[dtype])
    assert dump.kernels[-1].startswith("merge")
