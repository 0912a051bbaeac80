"""The benchmark's programs: their results, their memory, and how many kernels they take."""

import sys

import jax
import numpy as np
import pytest

from helpers import compile_for, run_on, run_python
from language_workloads import TOLERANCES
from language_workloads import WORKLOADS as LANGUAGE
from scientific_workloads import WORKLOADS as SCIENTIFIC
from variants import WORKLOADS as VARIANTS
from workloads import WORKLOADS

MAY_GET_WINOGRAD = {
    "conv3x3",
    "conv3x3_batch",
    "conv3x3_nchw",
    "conv3x3_nchw_deep",
    "conv3x3_odd",
    "resnet18",
}


def dump_workloads(names, directory, **variables):
    """Compiles them in a new process, each into a folder of the directory that is named after it."""
    code = f"""
        from helpers import compile_for
        from workloads import WORKLOADS
        for name in {names}:
            function, arguments = WORKLOADS[name](np.random.default_rng(0))
            named = lambda *arguments: function(*arguments)
            named.__name__ = name
            compile_for("vulkan", named, *arguments)
    """
    run_python(code, VKPJRT_DUMP_DIR=directory, PYTHONPATH=":".join(sys.path), **variables)


@pytest.mark.parametrize("name", WORKLOADS | LANGUAGE)
def test_result_and_memory(name):
    function, arguments = (WORKLOADS | LANGUAGE)[name](np.random.default_rng(0))
    assert_result_is_close(name, function, arguments)
    assert_memory_is_within_bounds(name, function, arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCIENTIFIC)
def test_result_of_scientific_workloads(name):
    assert_result_is_close(name, *SCIENTIFIC[name](np.random.default_rng(0)))


def assert_result_is_close(name, function, arguments):
    actual, expected = (
        jax.tree.leaves(run_on(platform, function, *arguments)) for platform in ("vulkan", "cpu")
    )
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCES.get(name, 2e-4) * abs(want).max())


@pytest.mark.parametrize("name", sorted(VARIANTS.keys() - WORKLOADS.keys()))
def test_memory_of_awkward_shapes(name):
    assert_memory_is_within_bounds(name, *VARIANTS[name](np.random.default_rng(0)))


def assert_memory_is_within_bounds(name, function, arguments):
    def taken(platform):
        memory = compile_for(platform, function, *arguments).memory_analysis()
        return memory.temp_size_in_bytes + memory.output_size_in_bytes

    sizes = [argument.nbytes for argument in jax.tree.leaves(arguments)]
    allowed = 3 * sum(sizes) if name == "sort" else 1.25 * taken("cpu")
    if name not in MAY_GET_WINOGRAD:
        assert taken("vulkan") <= allowed
        return
    with jax.default_matmul_precision("highest"):
        assert (plain := taken("vulkan")) <= allowed
    # One convolution's transformed operands and result are alive at a time.
    assert taken("vulkan") <= plain + 4 * (plain + max(sizes))


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_dispatch_counts(family, tmp_path):
    most = {
        "softmax": 1,
        "norm_gelu": 1,
        "gpt_decode": 80,
        "lstm_scan": 4,
        "attention": 1,
    }
    dump_workloads(list(most), tmp_path, VKPJRT_SCHEDULE=family)
    for name, limit in most.items():
        (plan,) = tmp_path.glob(f"jit_{name}-*/plan.txt")
        assert 1 <= plan.read_text().count("dispatch ") <= limit, plan.read_text()


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_stacked_layers_share_their_kernels(family, tmp_path):
    code = """
        def stack(x, weights, biases):
            for layer in range(len(weights)):
                x = jnp.tanh(x @ weights[layer] + biases[layer])
            return x

        for layers in (3, 12):
            arguments = [np.ones(shape, np.float32) for shape in [(64, 68), (layers, 68, 68), (layers, 68)]]
            jax.jit(stack).lower(*arguments).compile()
    """
    run_python(code, VKPJRT_DUMP_DIR=tmp_path, VKPJRT_SCHEDULE=family, JAX_PLATFORMS="vulkan")
    few, many = (len(list(folder.glob("*.spv"))) for folder in tmp_path.iterdir())
    assert few == many > 0
