"""The frameworks' own attention layers become flash attention."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dumps import Dump
from helpers import assert_matches_cpu, random

pytestmark = pytest.mark.slow
TOKENS = random((2, 48, 32))


def assert_fused(function, *arguments, atol=1e-4):
    assert sum("skips hidden keys" in kernel for kernel in Dump(function, *arguments).kernels) == 1
    assert_matches_cpu(function, *arguments, atol=atol)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-4), (jnp.bfloat16, 5e-2)])
def test_flax(dtype, atol):
    from flax import linen

    layer, mask = linen.MultiHeadDotProductAttention(4, dtype=dtype), np.tri(48, dtype=bool)[None, None]
    weights = layer.init(jax.random.key(0), TOKENS)
    assert_fused(lambda weights, x: layer.apply(weights, x, mask=mask), weights, TOKENS, atol=atol)


@pytest.mark.parametrize(
    ("name", "sizes"), [("MultiHeadAttention", (4, 8)), ("GroupQueryAttention", (8, 4, 2))]
)
def test_keras(name, sizes, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    import keras

    # With dropout, even when it is off, Keras writes the formula itself.
    layer = getattr(keras.layers, name)(*sizes, dropout=0.1)
    layer(TOKENS, TOKENS)
    assert_fused(lambda x: layer(x, x, use_causal_mask=True), TOKENS)


@pytest.mark.filterwarnings("ignore")
def test_pytorch():
    import torch
    from torchax.export import exported_program_to_jax

    class Attend(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    heads = TOKENS.reshape(2, 4, 48, 8)
    weights, function = exported_program_to_jax(torch.export.export(Attend(), (torch.from_numpy(heads),)))
    assert_fused(lambda x: function(weights, (x,)), heads)
