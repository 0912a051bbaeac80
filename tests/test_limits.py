"""Past a limit comes a quick error that names it. Below one, time and memory grow no faster than the program.

Each program is compiled by the command, under a cap on both. `pytest -s` prints the figures.
"""

import os
import subprocess
from pathlib import Path

import pytest

import vkpjrt

pytestmark = pytest.mark.slow

T = "tensor<8xf32>"
CAPS = ["prlimit", f"--data={4 << 30}", "--cpu=60"]


def compile_capped(text, folder):
    """The exit status, the messages, the CPU seconds and the peak memory in MB."""
    (folder / "program.mlir").write_text(text)
    command = Path(vkpjrt.library_path()).with_name("vkpjrt")
    words = [*CAPS, command, "compile", "program.mlir", "--output", "program.blob"]
    settings = {"VKPJRT_CACHE": "false", "VK_INSTANCE_LAYERS": ""}
    with subprocess.Popen(
        words,
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    return os.waitstatus_to_exitcode(status), output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def each(pattern, count, separator="\n"):
    """The pattern for each number, with `$` for the number and `&` for the next."""
    return separator.join(pattern.replace("$", str(n)).replace("&", str(n + 1)) for n in range(count))


def main(body, result, ty=T):
    return f"func.func @main(%v0: {T}, %i: tensor<i32>) -> ({ty}) {{\n{body}\nreturn {result} : {ty}\n}}\n"


def doubling_calls(depth, statement):
    call = f"%a = call @f&(%x) : ({T}) -> {T}\n%b = call @f&(%a) : ({T}) -> {T}"
    functions = each(f"func.func private @f$(%x: {T}) -> {T} {{ {call} return %b : {T} }}", depth)
    last = f"func.func private @f{depth}(%x: {T}) -> {T} {{ %y = {statement} return %y : {T} }}"
    return main(f"%r = call @f0(%v0) : ({T}) -> {T}", "%r") + functions + last


PAST_A_LIMIT = {
    "limit of 200": lambda: "module { " * 10_000_000,
    "limit of 64": lambda: f"!a = tensor<{'1x' * 10_000_000}f32>",
    "256 times the program's size": lambda: "#a0 = 1\n" + each("#a& = [#a$, #a$]", 100),
    "limit of 2147483647": lambda: main(
        "%c = stablehlo.constant dense<1.0> : tensor<99999999999xf32>", "%c", "tensor<99999999999xf32>"
    ),
    "limit of 400": lambda: (
        each("func.func private @f$() { call @f&() : () -> () return }", 100_000)
        + "func.func private @f100000() { return }"
        + main("call @f0() : () -> ()", "%v0")
    ),
    "with its calls inlined": lambda: doubling_calls(60, f"stablehlo.sine %x : {T}"),
    "limit of 4000000": lambda: doubling_calls(18, f"chlo.digamma %x : {T} -> {T}"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit(limit, tmp_path):
    status, output, seconds, megabytes = compile_capped(PAST_A_LIMIT[limit](), tmp_path)
    print(f"{limit}: {seconds:.2f} s, {megabytes:.0f} MB")
    assert status > 0
    assert limit in output


def loop(count, body, results):
    state, types = each("%s$ = %v0", count, ", "), each(T, count, ", ")
    return f"""stablehlo.while({state}) : {types} cond {{
        %p = stablehlo.compare LT, %i, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %p : tensor<i1> }} do {{ {body} stablehlo.return {results} : {types} }}"""


def negations(count, source):
    """Values that differ from one another, so that none is shared."""
    return each(
        f"%c$ = stablehlo.constant dense<[$.0, 1., 2., 3., 4., 5., 6., 7.]> : {T}\n%n$ = stablehlo.subtract %c$, {source} : {T}",
        count,
    )


GROWING = {
    "chain": lambda n: main(each(f"%v& = stablehlo.multiply %v$, %v0 : {T}", n), f"%v{n}"),
    "kernels": lambda n: main(
        each(f"%r$ = stablehlo.reverse %v$, dims = [0] : {T}\n%v& = stablehlo.multiply %v$, %r$ : {T}", n),
        f"%v{n}",
    ),
    "functions": lambda n: (
        main(each(f"%v& = call @f$(%v$) : ({T}) -> {T}", n), f"%v{n}")
        + each(f"func.func private @f$(%x: {T}) -> {T} {{ %y = stablehlo.abs %x : {T} return %y : {T} }}", n)
    ),
    "results": lambda n: main(negations(n, "%v0"), each("%n$", n, ", "), each(T, n, ", ")),
    "parameters": lambda n: (
        f"""func.func @main({each(f"%p$: {T} {{jax.buffer_donor = true}}", n, ", ")}) -> ({each(T, n, ", ")}) {{
        {each(f"%n$ = stablehlo.negate %p$ : {T}", n)} return {each("%n$", n, ", ")} : {each(T, n, ", ")} }}"""
    ),
    "concatenation": lambda n: main(
        f"{negations(n, '%v0')} %r = stablehlo.concatenate {each('%n$', n, ', ')}, dim = 0 : ({each(T, n, ', ')}) -> tensor<{8 * n}xf32>",
        "%r",
        f"tensor<{8 * n}xf32>",
    ),
    "updates": lambda n: main(
        "%u = stablehlo.slice %v0 [0:1] : (tensor<8xf32>) -> tensor<1xf32>\n"
        + each(
            f"%v& = stablehlo.dynamic_update_slice %v$, %u, %i : ({T}, tensor<1xf32>, tensor<i32>) -> {T}", n
        ),
        f"%v{n}",
    ),
    "loop state": lambda n: main(f"%r:{n} = {loop(n, negations(n, '%s$'), each('%n$', n, ', '))}", "%r#0"),
    "loops": lambda n: main(
        each("%v& = " + loop(1, f"%n = stablehlo.negate %s0 : {T}", "%n").replace("= %v0", "= %v$"), n),
        f"%v{n}",
    ),
    "branches": lambda n: main(
        f"""%r = "stablehlo.case"(%i) ({each(f"{{ %a = stablehlo.abs %v0 : {T} stablehlo.return %a : {T} }}", n, ", ")})
        : (tensor<i32>) -> {T}""",
        "%r",
    ),
}


@pytest.mark.parametrize("shape", GROWING)
def test_growth_is_linear(shape, tmp_path):
    small, large = (compile_capped(GROWING[shape](count), tmp_path) for count in (5_000, 50_000))
    assert (small[0], large[0]) == (0, 0), small[1] + large[1]
    print(f"{shape}: {small[2]:.2f} s and {small[3]:.0f} MB, then {large[2]:.2f} s and {large[3]:.0f} MB")
    # A quadratic step would make it 100. Caches make ten times the work take somewhat longer than that.
    assert large[2] < 20 * small[2]
    assert large[3] < 10 * small[3]
