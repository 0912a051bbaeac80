"""The parts of examples/chat: its model against NumPy, the cache, quantisation, sampling and bad files."""

import itertools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

import tiny_llama
from chat_format import ChatFormat
from checkpoint import load_weights
from configuration import describe
from conversation import Conversation
from decoder import Decoder
from errors import ChatError
from files import ModelFiles
from quantisation import Quantised, store
from sampling import Sampler

TOKENS = np.random.default_rng(0).integers(0, 256, 40).tolist()
GREEDY = Sampler(np.random.default_rng(0), temperature=0, top_k=0, top_p=1)
LLAMA3 = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}
QWEN_WINDOW = {"model_type": "qwen2", "sliding_window": 5, "max_window_layers": 1}
#: The changes to config.json, and the windows that they mean.
VARIANTS = {
    "tied": ({"tie_word_embeddings": True, "num_key_value_heads": 4}, (None, None)),
    "biases": ({"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}, (None, None)),
    "llama3": ({"rope_scaling": {"rope_type": "llama3", **LLAMA3}}, (None, None)),
    "linear": ({"rope_scaling": {"type": "linear", "factor": 2.0}}, (None, None)),
    "mistral": ({"model_type": "mistral", "sliding_window": 7}, (7, 7)),
    "qwen2": (QWEN_WINDOW | {"use_sliding_window": False}, (None, None)),
    "qwen2_window": (QWEN_WINDOW | {"use_sliding_window": True}, (None, 5)),
    "qwen3": ({"model_type": "qwen3", "head_dim": 24, "rope_parameters": {"rope_theta": 1e4}}, (None, None)),
}


def load(folder, platform="cpu", dtype=np.float32, bits=None, positions=128):
    files = ModelFiles(str(folder))
    model = describe(files.json("config.json"))
    return Decoder(model, load_weights(files, model, dtype, bits, jax.devices(platform)[0]), positions)


def assert_reads_as(decoder, expected, tolerance):
    """A padded prompt, and then single tokens."""
    actual = [decoder.read(TOKENS[:20]), decoder.read(TOKENS[20:21]), decoder.read(TOKENS[21:22])]
    np.testing.assert_allclose(actual, expected[19:22], rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_match_numpy(tmp_path, variant):
    changes, windows = VARIANTS[variant]
    weights = tiny_llama.write(tmp_path, shards=3, dtype=jnp.bfloat16, **changes)
    assert_reads_as(load(tmp_path), tiny_llama.reference_logits(weights, TOKENS, windows, **changes), 1e-5)


@pytest.mark.parametrize(
    ("dtype", "bits", "tolerance"),
    [(np.float32, 8, 1e-5), (np.float32, 4, 1e-5), (np.float16, None, 4e-3), (jnp.bfloat16, 4, 3e-2)],
)
def test_types_on_vulkan_match_numpy(tmp_path, dtype, bits, tolerance):
    tiny_llama.write(tmp_path)
    decoder = load(tmp_path, "vulkan", dtype, bits)
    weights = jax.tree.map(lambda it: np.asarray(it).astype(np.float64), decoder.weights)
    for name, weight in weights.items():
        assert isinstance(weight, Quantised) == (bits is not None and "norm" not in name)
        if isinstance(weight, Quantised):
            weights[name] = weight.dequantise()
    assert_reads_as(decoder, tiny_llama.reference_logits(weights, TOKENS), tolerance)


@pytest.mark.parametrize("bits", [8, 4])
def test_quantising_is_off_by_at_most_a_step(bits):
    matrix = np.random.default_rng(0).standard_normal((50, 64), np.float32)
    matrix[3, :32] = 0
    stored = store(matrix, np.float32, bits)
    assert jnp.iinfo(stored.integers.dtype).bits == bits
    steps = abs(matrix).reshape(50, 2, 32).max(-1).repeat(32, axis=1) / 2 ** (bits - 1)
    errors = abs(stored.dequantise() - matrix)
    assert (errors <= steps).all()
    assert errors.mean() < 0.26 * steps.mean()


def test_padding_does_not_overhang_the_cache(tmp_path):
    expected = tiny_llama.reference_logits(tiny_llama.write(tmp_path), TOKENS)
    decoder = load(tmp_path, positions=40)
    decoder.read(TOKENS[:35])
    np.testing.assert_allclose(decoder.read(TOKENS[35:]), expected[-1], atol=1e-4)
    assert len(list(decoder.generate(TOKENS[:38], GREEDY))) == 3


def test_only_what_the_cache_lacks_is_read(tmp_path, monkeypatch):
    weights, decoder, lengths = tiny_llama.write(tmp_path), load(tmp_path), []
    read = decoder.read
    monkeypatch.setattr(decoder, "read", lambda tokens: lengths.append(len(tokens)) or read(tokens))
    for prompt in (TOKENS[:20], TOKENS[:30], TOKENS[:30], TOKENS[:10] + TOKENS[:5]):
        expected = tiny_llama.reference_logits(weights, prompt)[-1].argmax()
        assert next(decoder.generate(prompt, GREEDY)) == expected
    assert lengths == [20, 10, 1, 5]


@pytest.fixture
def conversation(tmp_path):
    tiny_llama.write(tmp_path)
    return Conversation(ChatFormat(ModelFiles(str(tmp_path))), load(tmp_path), GREEDY, 4, system="Be brief")


def cached_text(conversation):
    return conversation.format.tokenizer.decode(conversation.decoder.cached, skip_special_tokens=False)


def test_turns_follow_the_template_and_the_oldest_are_dropped(conversation):
    first = "".join(text for _, text in conversation.answer("héllo"))
    list(conversation.answer("again"))
    assert cached_text(conversation).startswith(
        f"<s>s:Be brief</s>\nu:héllo</s>\na:{first}</s>\nu:again</s>\na:"
    )
    list(conversation.answer("x" * 100))
    assert cached_text(conversation).startswith("<s>s:Be brief</s>\nu:xxx")
    with pytest.raises(ChatError, match="the prompt has 219 tokens, but --positions is 128"):
        list(conversation.answer("x" * 200))
    assert len(conversation.turns) == 2


def test_an_answer_ends_at_a_stop_token(conversation, tmp_path):
    tokens = [token for token, _ in conversation.answer("hello")]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [263, tokens[2]]}))
    conversation.format, conversation.turns = ChatFormat(ModelFiles(str(tmp_path))), []
    assert [token for token, _ in conversation.answer("hello")] == tokens[: tokens.index(tokens[2]) + 1]


def test_where_templates_are_found(tmp_path):
    def spelled(**settings):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        chat_format = ChatFormat(ModelFiles(str(tmp_path)))
        return chat_format.tokenizer.decode(chat_format.encode([{"role": "user", "content": "hi"}]))

    tiny_llama.write(tmp_path)
    assert spelled() == "hi"
    named = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": "{{ 'é' | tojson }}"}]
    assert spelled(chat_template=named) == '"é"'
    with pytest.raises(ChatError, match="refuses this conversation: no users"):
        spelled(chat_template="{{ raise_exception('no users') }}")
    with pytest.raises(ChatError, match=r"chat template .* is not valid"):
        spelled(chat_template="{% if %}")
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf[\r\n{{ messages[0].content }}]\r\n")
    assert spelled(chat_template="older") == "[\nhi]"


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "shares"),
    [
        (1, 0, 1, [1, 4, 2, 3]),
        (0.5, 9, 1, [1, 16, 4, 9]),
        (1, 3, 1, [0, 4, 2, 3]),
        (1, 0, 0.6, [0, 4, 0, 3]),
        (1, 2, 0.5, [0, 1, 0, 0]),
        (0, 0, 1, [0, 1, 0, 0]),
    ],
)
def test_sampling(temperature, top_k, top_p, shares):
    sampler = Sampler(np.random.default_rng(0), temperature, top_k, top_p)
    drawn = [sampler(logits) for logits in itertools.repeat(np.log(np.float32([1, 4, 2, 3])), 4000)]
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=4) / 4000, np.divide(shares, sum(shares)), rtol=0.15
    )


def test_logits_that_overflowed_are_reported():
    with pytest.raises(ChatError, match="not finite"):
        GREEDY(np.float32([1, np.nan]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma2"}, "model_type 'gemma2' is not supported: it can be llama, mistral"),
        ({"hidden_act": "gelu"}, "hidden_act 'gelu' is not supported"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type 'yarn' is not supported"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "has no factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor 0.5 is not supported"),
        ({"quantization_config": {"bits": 4}}, "use the original weights with --bits"),
        ({"hidden_size": "64"}, "hidden_size must be a positive number"),
        ({"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ({"intermediate_size": 128}, "has the shape [64, 96], but config.json implies [64, 128]"),
        ({"intermediate_size": 100}, "its rows of 100 are no multiple of 32"),
        ({"num_hidden_layers": 3}, "lacks 9 of its weights, such as model.layers.2."),
        ({"num_hidden_layers": 1}, "for which config.json has no place"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(tmp_path, changes, message):
    tiny_llama.write(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(tiny_llama.CONFIG | changes))
    with pytest.raises(ChatError, match=re.escape(message)):
        load(tmp_path, bits=8)


def test_bad_files_are_named(tmp_path):
    def assert_refused(message):
        with pytest.raises(ChatError, match=message):
            load(tmp_path)

    tiny_llama.write(tmp_path, shards=2)
    shard = tmp_path / "model-0.safetensors"
    shard.write_bytes(shard.read_bytes()[:-10])
    assert_refused("model-0.safetensors of .* is damaged")
    save_file({"model.norm.weight": np.ones(64, np.int8)}, shard)
    assert_refused("model.norm.weight is I8")
    shard.unlink()
    assert_refused("has no model-0.safetensors")
    (tmp_path / "model.safetensors.index.json").unlink()
    assert_refused("found neither model.safetensors nor")
    (tmp_path / "config.json").write_text("{")
    assert_refused("config.json of .* is not valid JSON")
