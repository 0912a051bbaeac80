"""The examples that ship a model as one blob: sentence embeddings in C, and a chat in C++."""

import json
import sys

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import tiny_llama
from chat import begin
from configuration import describe
from files import ModelFiles
from helpers import ROOT, random, run
from modules import call, client
from options import parse, with_defaults

EXAMPLES = ROOT / "examples"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "cat", "##s", "play", "##ing", "!"]


def embedding_blob(prefix, folder, *flags):
    run(sys.executable, EXAMPLES / "embeddings/export.py", folder, *flags)
    words = ["compile", "model.mlirbc", "--weights", "model.safetensors", "-o", "model.blob"]
    run(prefix / "bin/vkpjrt", *words, cwd=folder)
    return folder / "model.blob"


def similarities(build, blob, sentences):
    output = run(build("examples/embeddings/embed.c"), blob, blob.with_name("vocab.txt"), *sentences).stdout
    return [float(line.split()[0]) for line in output.splitlines()]


def embed(executable, tokens, mask):
    (embeddings,) = call(executable, [tokens.astype(np.int32), mask.astype(np.int32)])
    return embeddings


def padded(rows):
    tokens = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    return tokens, tokens != 0


def write_tiny_bert(folder):
    shapes = {f"embeddings.{it}_embeddings.weight": (16, 8) for it in ("word", "position", "token_type")}
    layer = "encoder.layer.0"
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        shapes |= {f"{name}.LayerNorm.weight": (8,), f"{name}.LayerNorm.bias": (8,)}
    attention = [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
    ]
    for name in [*attention, "intermediate.dense", "output.dense"]:
        shapes |= {f"{layer}.{name}.weight": (8, 8), f"{layer}.{name}.bias": (8,)}
    weights = {name: random(shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    save_file(weights, folder / "model.safetensors")
    config = {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16}
    (folder / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-12}))
    (folder / "vocab.txt").write_bytes("\r\n".join(VOCABULARY).encode())
    return weights


def test_embeddings_of_a_tiny_model(build, prefix, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from embeddings.export import Encoder

    weights = write_tiny_bert(tmp_path)
    blob = embedding_blob(prefix, tmp_path / "exported", "--model", tmp_path)
    tokens, mask = padded([[2, 4, 5, 3], [2, 5, 6, 7, 8, 9, 3], [2, 1, 3]])
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(Encoder(1, 2, 1e-12).embed)(weights, tokens, mask)["embeddings"]
    expected = np.asarray(expected)
    actual = similarities(build, blob, ["A cat", "cats  playing!", "catty"])
    np.testing.assert_allclose(actual, expected @ expected[0], atol=1e-5)

    with client().deserialize_executable(blob.read_bytes()) as executable:
        np.testing.assert_allclose(embed(executable, tokens[:1, :4], mask[:1, :4]), expected[:1], atol=1e-5)
        with pytest.raises(Exception, match="length <= 16"):
            embed(executable, np.ones((1, 17)), np.ones((1, 17)))


@pytest.mark.slow
def test_minilm_matches_onnx_runtime_at_50_sizes(build, prefix, tmp_path):
    """Downloads the model twice, 180 MB, the first time."""
    import onnxruntime

    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def expected(tokens, mask):
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        states = session.run(None, {name: it.astype(np.int64) for name, it in inputs.items()})[0]
        total = (states * mask[:, :, None]).sum(1)
        return total / np.linalg.norm(total, axis=-1, keepdims=True)

    blob, generator = embedding_blob(prefix, tmp_path), np.random.default_rng(0)
    worst = 0
    with client().deserialize_executable(blob.read_bytes()) as executable:
        for size in generator.choice(4 * 128, 50, replace=False):
            batch, length = 1 + size // 128, 1 + size % 128
            tokens = generator.integers(1000, 30000, (batch, length))
            mask = np.arange(length) < generator.integers(1, length + 1, (batch, 1))
            difference = np.abs(embed(executable, tokens, mask) - expected(tokens, mask)).max()
            assert difference < 1e-5, (batch, length)
            worst = max(worst, difference)
    print(f"The largest difference is {worst:.2g}")

    sentences = [
        "A man is playing a guitar.",
        "Somebody's strumming chords, unhurriedly!",
        "It rains in 2 towns",
    ]
    description = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = Tokenizer.from_file(description).compile()
    vectors = expected(*padded([tokenizer.encode(it, padding=None).ids for it in sentences]))
    np.testing.assert_allclose(similarities(build, blob, sentences), vectors @ vectors[0], atol=1e-5)


def chat_in_cpp(build, prefix, folder, model, questions, tokens):
    """Gives what it printed, and the bytes of its blob over those of the weights."""
    flags = ["--model", model, "--dtype=f32", "--positions=128"]
    run(sys.executable, EXAMPLES / "chat/export_for_cpp.py", folder, *flags)
    words = [
        "compile",
        "prefill.mlirbc",
        "decode.mlirbc",
        "--weights",
        "model.safetensors",
        "-o",
        "chat.blob",
    ]
    run(prefix / "bin/vkpjrt", *words, cwd=folder)
    (folder / "questions").write_text("\r\n".join(questions))
    run("sh", "-c", f"'{build('examples/cpp/chat.cpp')}' . {tokens} < questions > answers", cwd=folder)
    sizes = [(folder / name).stat().st_size for name in ("chat.blob", "model.safetensors")]
    return (folder / "answers").read_bytes().decode(errors="replace"), sizes[0] / sizes[1]


def conversation_on_the_cpu(monkeypatch, model, tokens):
    monkeypatch.setattr(
        sys, "argv", ["chat", "--greedy", "--dtype=f32", "--positions=128", f"--tokens={tokens}"]
    )
    files = ModelFiles(str(model))
    return begin(files, describe(files.json("config.json")), with_defaults(parse()), jax.devices("cpu")[0])


def test_a_chat_with_a_tiny_model(build, prefix, tmp_path, monkeypatch):
    tiny_llama.write(tmp_path)
    actual, _ = chat_in_cpp(build, prefix, tmp_path / "exported", tmp_path, ["Hi", "Go on"], 6)

    # Its answers are no UTF-8, so the expected ones continue from tokens, not from text.
    conversation = conversation_on_the_cpu(monkeypatch, tmp_path, 6)
    tokenizer, prompt, expected = conversation.format.tokenizer, [], ""
    for text in ("<s>u:Hi</s>\na:", "</s>\nu:Go on</s>\na:"):
        prompt += tokenizer.encode(text, add_special_tokens=False).ids
        answer = [
            token
            for token, _ in zip(conversation.decoder.generate(prompt, np.argmax), range(6), strict=False)
        ]
        prompt += answer
        expected += tokenizer.decode(answer) + "\n"
    assert actual == expected


@pytest.mark.slow
def test_a_chat_with_smollm2(build, prefix, tmp_path, monkeypatch):
    model, questions = (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        ["What's the capital of France?", "And of Spain?"],
    )
    actual, growth = chat_in_cpp(build, prefix, tmp_path, model, questions, 12)
    conversation = conversation_on_the_cpu(monkeypatch, model, 12)
    expected = ["".join(text for _, text in conversation.answer(question)) for question in questions]
    assert actual.splitlines() == expected and "Paris" in actual
    assert growth < 1.01
