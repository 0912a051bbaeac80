"""Programs over the devices of several processes, which talk over loopback."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

from helpers import ROOT, has_validation_message, run

TRAIN = ROOT / "examples/sharded_training/train.py"
PRELUDE = """
import os, sys, time, jax, numpy as np
from jax import lax
process = int(sys.argv[-1])
jax.distributed.initialize(sys.argv[2], int(sys.argv[4]), process)
mesh, rows = jax.sharding.Mesh(np.array(jax.devices()), "i"), jax.P("i")
def per_device(function):
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False))
def place(x):
    return jax.make_array_from_callback(x.shape, jax.NamedSharding(mesh, rows), lambda index: x[index])
def outcome(function, x):
    try:
        return per_device(function)(place(x)).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        return error
def leave():
    sys.stdout.flush()
    jax._src.distributed.global_state.client.wait_at_barrier("done", 60_000)
    time.sleep(0.5 * (process == 0))
    os._exit(0)
"""


@contextlib.contextmanager
def started(*command, devices=("0,0", "0,0"), **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", str(len(devices))]
    processes = [
        subprocess.Popen(
            [sys.executable, *command, *flags, "--process", str(number)],
            env=os.environ | {"VKPJRT_DEVICES": own} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for number, own in enumerate(devices)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def outputs(*command, **options):
    with started(*command, **options) as processes:
        texts = [process.communicate(timeout=300)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(texts), texts
    assert not any(map(has_validation_message, texts)), texts
    return texts


def code(text):
    return "-c", PRELUDE + textwrap.dedent(text)


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def test_the_example_matches_the_cpu_back_end():
    expected = losses(run(sys.executable, TRAIN, "--steps=6", "--platform=cpu", JAX_NUM_CPU_DEVICES=4).stdout)
    assert expected[-1] < 0.9 * expected[0]
    first, second = map(losses, outputs(TRAIN, "--steps=6"))
    assert first == second
    np.testing.assert_allclose(first, expected, rtol=1e-4)


@pytest.mark.parametrize("killed", [1, pytest.param(0, marks=pytest.mark.slow)])
def test_killing_one_process_ends_the_other(killed):
    with started(TRAIN, "--steps=100000") as processes:
        while "step 1:" not in (line := processes[killed].stdout.readline()):
            assert line, "it ended early"
        processes[killed].kill()
        start, survivor = time.monotonic(), processes[1 - killed]
        while not re.search("the swap with process|Terminating process", line := survivor.stdout.readline()):
            assert line, "it gave no error"
        assert time.monotonic() - start < 10


def test_three_processes_with_unequal_devices():
    script = """
        from jax.experimental import multihost_utils
        assert [device.process_index for device in jax.devices()] == [0, 1, 1, 2]
        x = np.arange(4 * 1_200_000, dtype=np.int32).reshape(4, 4, -1)
        def function(x):
            return lax.psum(x, "i"), lax.all_to_all(x, "i", 1, 1, tiled=True), lax.ppermute(x, "i", [(3, 0)])
        results = per_device(function)(place(x))
        # The user's own collectives on the CPU may overtake ours.
        cpus = jax.sharding.Mesh(np.array(jax.devices("cpu")), "i")
        ones = jax.make_array_from_process_local_data(jax.NamedSharding(cpus, rows), np.ones(1))
        assert jax.jit(jax.numpy.sum)(ones) == 3
        expected = [x.sum(0)] * 4, x.transpose(1, 0, 2), [x[3], *np.zeros_like(x[1:])]
        for result, wanted in zip(results, expected):
            np.testing.assert_array_equal(multihost_utils.process_allgather(result, tiled=True), wanted)
        print("right")
    """
    assert all("right" in output for output in outputs(*code(script), devices=("0", "0,0", "0")))


def test_a_failed_run_fails_the_other_process_and_all_later_runs():
    script = """
        def refuse(x):
            assert x[0] != 3, "not three"
            return x
        total = lambda x: lax.psum(x, "i")
        assert outcome(total, np.arange(4)).addressable_data(0) == 6
        start = time.monotonic()
        print(outcome(lambda x: total(jax.pure_callback(refuse, x, x)), np.arange(4)))
        assert time.monotonic() - start < 30
        print(outcome(total, np.arange(4)))
        leave()
    """
    for output in outputs(*code(script)):
        assert re.search("not three.*must be restarted", output, re.DOTALL), output


@pytest.mark.parametrize(
    ("second", "message"),
    [("lambda x: lax.all_gather(x, 'i')", "is running another program"), ("lambda x: x", "process_timeout")],
)
def test_processes_that_do_not_run_the_same_program(second, message):
    script = f"""
        outcome(lambda x: lax.pmax(x, "i"), np.arange(2))
        print(outcome(({second}) if process else lambda x: lax.psum(x, "i"), np.arange(2)))
        leave()
    """
    assert message in outputs(*code(script), devices=("0", "0"), VKPJRT_PROCESS_TIMEOUT="15")[0]


def test_a_launch_that_one_process_refuses_fails_the_other_at_once():
    """A host callback may not launch collectives, so only process 1 is refused."""
    script = """
        total, x = per_device(lambda x: lax.psum(x, "i")), place(np.arange(2))
        assert total(x).addressable_data(0) == 1
        def launch():
            try:
                total(x).block_until_ready()
            except (jax.errors.JaxRuntimeError, ValueError) as error:  # JAX's fast path raises the second.
                print(error)
        start = time.monotonic()
        if process == 0:
            launch()
        else:
            jax.jit(lambda: jax.debug.callback(launch))()
            jax.effects_barrier()
        assert time.monotonic() - start < 30
        launch()
        leave()
    """
    waiting, refused = outputs(*code(script), devices=("0", "0"), VKPJRT_PROCESS_TIMEOUT="45")
    assert re.search("UNAVAILABLE.*a host callback cannot run", waiting), waiting
    assert "FAILED_PRECONDITION: a host callback cannot run" in refused, refused
    assert all("must be restarted" in output for output in (waiting, refused))
