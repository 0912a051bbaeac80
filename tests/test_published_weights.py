"""Sharded safetensors and GGUF, as their own libraries write them, bound and read back by the command."""

import json
from pathlib import Path

import gguf
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from command_line import command
from helpers import random

pytestmark = pytest.mark.usefixtures("in_a_folder")

INDEX = "model.safetensors.index.json"
SHARDS = {"a": "model-1.safetensors", "b": "model-2.safetensors", "c": "model-1.safetensors"}
TENSORS = {"a": random((2, 3)), "b": random(5, np.int16), "c": random((4, 32), np.float16)}


def evaluate(function, path, tensors, status=0):
    """Binding checks each tensor's type and shape against its array's."""
    with jax.enable_x64():
        Path("program.mlir").write_text(jax.jit(function).lower(*tensors.values()).as_text())
    bindings = [f"--bind={index}={name}" for index, name in enumerate(tensors)]
    line = "--set=cache=false run program.mlir -o out.safetensors --weights"
    report = command(line, path, *bindings, status=status)
    if status:
        return report["error"]["message"]
    return [result for _, result in sorted(load_file("out.safetensors").items())]


def assert_holds(path, tensors):
    found = evaluate(lambda *arrays: arrays, path, tensors)
    assert [it.tobytes() for it in found] == [it.tobytes() for it in tensors.values()]


def refusal(path, status=4):
    return evaluate(lambda *arrays: arrays, path, TENSORS, status)


def write_shards(weight_map=SHARDS):
    for shard in set(SHARDS.values()):
        save_file({name: TENSORS[name] for name in SHARDS if SHARDS[name] == shard}, shard)
    text = json.dumps({"metadata": {"total_size": 290}, "weight_map": weight_map}, indent=2)
    Path(INDEX).write_text(text)
    return text


def write_gguf(tensors=TENSORS, types=None, alignment=None, **options):
    writer = gguf.GGUFWriter("model.gguf", "llama", **options)
    writer.add_token_list(["a", "", "ü"])
    writer.add_array("nested", [[1.5, 2.5], [3.5]])
    writer.add_bool("flag", True)
    writer.add_uint64("large", 2**40)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor, raw_dtype=(types or {}).get(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path("model.gguf")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_shards(encoding, newline):
    Path(INDEX).write_text(write_shards(), encoding, newline=newline)
    assert_holds(INDEX, TENSORS)


def test_shards_are_found_beside_a_link_to_the_index():
    """As in Hugging Face's cache."""
    write_shards()
    Path("blobs").mkdir()
    for digest, name in enumerate({INDEX, *SHARDS.values()}):
        Path(name).symlink_to(Path(name).rename(f"blobs/{digest}"))
    assert_holds(INDEX, TENSORS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"b": "gone.safetensors"}, f"a shard of {INDEX}: cannot map gone.safetensors"),
        ({"b": "model-1.safetensors"}, 'puts "b" in model-1.safetensors, which lacks it'),
        ({"b": "../model-2.safetensors"}, "outside its folder"),
        ({"b": "pointer"}, "pointer is only a Git LFS pointer"),
        ({"b": INDEX}, "not a safetensors file"),
        ({"b": 2}, "not a safetensors index: invalid type"),
    ],
)
def test_a_bad_index_names_its_fault(change, cause):
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    write_shards(SHARDS | change)
    assert cause in refusal(INDEX)


def test_other_json_is_no_index():
    Path(INDEX).write_text(write_shards(), "utf-16")
    assert "not UTF-8" in refusal(INDEX)
    Path("config.json").write_text('{"hidden_size": 576}')
    assert "missing field `weight_map`" in refusal("config.json")


@pytest.mark.parametrize(("version", "alignment"), [(3, None), (2, 256)])
def test_plain_gguf_tensors_keep_their_types(version, alignment):
    dtypes = (np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64, jnp.bfloat16)
    tensors = {np.dtype(dtype).name: random((2, 3, 5), dtype) for dtype in dtypes}
    path = write_gguf(tensors, {"bfloat16": gguf.GGMLQuantizationType.BF16}, alignment)
    path.write_bytes(b"GGUF" + bytes([version]) + path.read_bytes()[5:])
    assert_holds(path, tensors)


def test_quantised_gguf_tensors_are_the_bytes_that_gguf_presents():
    types = {kind.name: kind for kind, (weights, _) in gguf.GGML_QUANT_SIZES.items() if weights > 1}
    rows = {name: random((3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8) for name, kind in types.items()}
    path = write_gguf(rows, types)
    assert_holds(path, {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors})


def test_a_product_with_blocks_of_a_gguf_file():
    kind, x = gguf.GGMLQuantizationType.Q4_0, random((1, 1024))
    tensors = {"w": gguf.quantize(random((64, 1024), seed=1), kind), "x": x}

    def product(w, x):
        blocks = w.reshape(64, -1, 18)
        scales = jax.lax.bitcast_convert_type(blocks[..., :2], np.float16).astype(np.float32)
        nibbles = jnp.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], -1)
        return x @ ((nibbles.astype(np.float32) - 8) * scales[..., None]).reshape(64, -1).T

    (found,) = evaluate(product, write_gguf(tensors, {"w": kind}), tensors)
    np.testing.assert_allclose(found, x @ gguf.dequantize(tensors["w"], kind).T, atol=1e-4)


def test_any_part_of_a_split_gguf_opens_them_all():
    write_gguf(split_max_tensors=2)
    first, second = sorted(Path().glob("*.gguf"))
    assert_holds(first, TENSORS)
    assert_holds(second, TENSORS)
    second.rename("renamed.gguf")
    assert f"cannot map {second}" in refusal(first)
    assert "its name must end in -00002-of-00002.gguf" in refusal("renamed.gguf")


def test_a_bad_gguf_file_names_its_fault():
    path = write_gguf()
    whole = path.read_bytes()
    # After a tensor's name come the number of its axes, their sizes, and its type.
    name_of_b = whole.index(b"\1\0\0\0\0\0\0\0b") + 8
    for start, patch, status, cause in [
        (0, b"ggml", 4, "does not start with `GGUF`"),
        (4, b"\1", 5, "version 1"),
        (4, b"\0\0\0\3", 5, "big-endian"),
        (24, b"\xff" * 8, 4, "header runs past its end"),
        (name_of_b, b"a", 4, 'has "a" twice'),
        (name_of_b + 5, b"\xff" * 8, 4, '"b" lies past its end'),
        (name_of_b + 13, b"\2", 4, "rows of 5, which are not whole blocks of 32"),
        (name_of_b + 13, b"\xff", 5, "its GGUF type, 255, is unknown"),
    ]:
        path.write_bytes(whole[:start] + patch + whole[start + len(patch) :])
        assert cause in refusal(path, status)
    path.write_bytes(whole[:-1])
    assert 'truncated or damaged: "c" lies past its end' in refusal(path)
