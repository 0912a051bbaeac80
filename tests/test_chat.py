"""`make run`'s command, as people start it: with a prompt, from a pipe, on a terminal, and with no input."""

import os
import pty
import re
import subprocess
import sys

import pytest

import tiny_llama
from helpers import ROOT, has_validation_message, run

CHAT = (sys.executable, ROOT / "examples/chat/chat.py")


@pytest.fixture
def folder(tmp_path):
    tiny_llama.write(tmp_path)
    return tmp_path


def chat(folder, *flags, **source):
    """What it printed, without the speeds."""
    command = [*CHAT, "--model", folder, "--tokens=8", *flags]
    done = subprocess.run(command, capture_output=True, timeout=300, **source)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == 0 and not has_validation_message(output), output
    return re.sub(r"[\d.]+ tokens per", "N tokens per", done.stdout.decode())


def checked_tokens(output):
    return re.search(r"The CPU back end gives the same tokens: (.*)", output)[1].split()


def test_greedy_tokens_equal_the_cpus(folder):
    assert len(checked_tokens(chat(folder, "Hello", "--check"))) == 8


def test_no_input_gets_the_default_prompt_and_a_seed_repeats_its_answer(folder):
    empty = chat(folder, "--seed=1", stdin=subprocess.DEVNULL)
    assert "> What is a graphics card?" in empty
    assert "stopped at token 8, N tokens per second" in empty
    silent, writer = os.pipe()
    assert chat(folder, "--seed=1", stdin=silent) == empty
    assert chat(folder, "--seed=2", stdin=subprocess.DEVNULL) != empty
    os.close(silent)
    os.close(writer)


def test_files_and_input_saved_on_windows_give_the_same_answers(folder):
    clean = chat(folder, "--greedy", input=b"one\n\ntwo\n")
    assert re.findall(r"(?m)^> (\w+)$", clean) == ["one", "two"]
    for path in folder.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert chat(folder, "--greedy", input=b"\xef\xbb\xbfone\r\n\r\ntwo") == clean


def test_a_terminal_takes_turns_and_outlives_a_prompt_that_is_too_long(folder):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"one\n" + b"x" * 200 + b"\ntwo\n\x04")
    output = chat(folder, "--greedy", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert output.count("stopped at token 8") == 2
    assert "graphics card" not in output


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--top-p=0"], 2, "--top-p: expected a number above 0 and at most 1, not '0'"),
        (["--check", "--dtype=f16"], 2, "--check cannot take --dtype f16"),
        (["--positions=129"], 1, "error: --positions is 129, but the model has at most 128"),
    ],
)
def test_bad_flags_are_named(folder, flags, status, message):
    assert message in run(*CHAT, "--model", folder, *flags, status=status).stderr


def test_gpt2_refuses_the_flags_that_it_cannot_honour(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "n_layer": 2}')
    assert "takes no --bits" in run(*CHAT, "--model", tmp_path, "--bits=4", status=1).stderr


@pytest.mark.slow
def test_smollm2_answers_as_on_the_cpu():
    """Downloads SmolLM2, 270 MB, the first time."""
    output = run(*CHAT, "What is the capital of France?", "--check", "--tokens=24").stdout
    assert "Paris" in output
    assert len(checked_tokens(output)) > 2


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--dtype=bf16", "--dtype=f16", "--bits=8", "--bits=4"])
def test_smollm2_knows_its_facts_in_fewer_bits(flag):
    assert "Paris" in run(*CHAT, "What is the capital of France?", "--greedy", "--tokens=12", flag).stdout
