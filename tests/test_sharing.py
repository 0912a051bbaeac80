"""Sharing a VkDevice with a renderer, and cancelling runs: the C programs, and Ctrl-C in Python."""

import re
import signal
import subprocess
import sys
import time

import pytest

from helpers import driver, run

VULKAN = ("-Wl,--no-as-needed", "-lvulkan")
SANITIZED = "-fsanitize=address"
#: Lavapipe leaks, so leaks are looked for on SwiftShader.
ON_LAVAPIPE = {"ASAN_OPTIONS": "detect_leaks=0"}


def without_layers(name):
    return {"VK_INSTANCE_LAYERS": None, **driver(name)}


def test_the_frame_loop(build):
    program = build("examples/frame_loop/main.c", *VULKAN)
    assert run(program, timeout=120).stdout.startswith("1000 of 1000 frames are right")


@pytest.mark.parametrize("path", ["unified", "staging"])
def test_a_frame_is_one_submission_with_no_copy_or_wait(build, path):
    program = build("c_tests/frame_calls.c", *VULKAN)
    done = run(program, path, timeout=120, VKPJRT_STAGING=str(path == "staging"))
    assert done.stdout.startswith("1000 of 1000 frames are right")
    assert "999 submissions, 0 copies, 0 mappings, 0 waits" in done.stdout


def test_lent_objects(build):
    program = build("c_tests/sharing.c", SANITIZED, *VULKAN)
    run(program, timeout=120, VKPJRT_STAGING="true", **ON_LAVAPIPE)
    run(program, timeout=120, **without_layers("swiftshader"))
    run(program, "exit", timeout=60, **ON_LAVAPIPE, VK_INSTANCE_LAYERS=None)


def test_views_and_raw_buffers_through_pjrt(build, pjrt_headers):
    program = build("c_tests/pjrt_sharing.c", "-std=c11", SANITIZED, "-isystem", pjrt_headers, *VULKAN)
    run(program, timeout=120, VKPJRT_STAGING="true", **ON_LAVAPIPE)
    run(program, timeout=120, **without_layers("swiftshader"))


def test_a_cancelled_loop_ends_within_a_second(build):
    program = build("c_tests/control.c", SANITIZED)
    for variables in ({"VKPJRT_STAGING": "true", **ON_LAVAPIPE}, without_layers("swiftshader")):
        times = re.findall(r"cancelled in (\S+) s", run(program, timeout=120, **variables).stdout)
        assert len(times) == 2 and max(map(float, times)) < 1


@pytest.mark.parametrize("term", ["1", "jax.lax.rng_uniform(0.0, 1.0, ())"])
def test_ctrl_c_ends_a_python_process_during_a_long_loop(term):
    code = f"""if True:
        import jax, jax.numpy as jnp, signal
        # A test run that a script starts in the background ignores the signal, and so would this child.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, 2**31 - 1, lambda _, x: jnp.sin(x) + {term}, x))
        result = loop(jnp.ones(4096))
        print("started", flush=True)
        result.block_until_ready()
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
            assert child.returncode == -signal.SIGINT
        finally:
            child.kill()
