"""Past a limit comes a quick error that names it. Below one, time and memory grow with the program.

Each program is compiled by the command, under a cap on both. `pytest -s` prints the figures.
"""

import sys
from typing import NamedTuple

import pytest

from command_line import PROGRAM
from helpers import run

pytestmark = pytest.mark.slow

T = "tensor<8xf32>"
CAPS = ["prlimit", f"--data={4 << 30}", "--cpu=60"]
# A child inherits its parent's peak memory, so the parent is a small process.
REPORT_USAGE = """import os, sys
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
"""
MEASURE = [sys.executable, "-S", "-c", REPORT_USAGE]


class Outcome(NamedTuple):
    status: int
    messages: str
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self):
        return f"{self.cpu_seconds:.2f} s, {self.peak_megabytes:.0f} MB"


def compile_capped(text, folder):
    (folder / "program.mlir").write_text(text)
    words = [*MEASURE, *CAPS, PROGRAM, "compile", "program.mlir", "--output", "program.blob"]
    done = run(*words, cwd=folder, VKPJRT_CACHE="false", VK_INSTANCE_LAYERS="")
    status, seconds, megabytes = map(float, done.stdout.splitlines()[-1].split())
    return Outcome(int(status), done.stderr, seconds, megabytes)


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


def different_kernels(count):
    """Each round shifts by an amount of its own."""
    ty = f"tensor<{count}xf32>"
    shift = f"stablehlo.pad %w$, %zero, low = [&], high = [-&], interior = [0] : ({ty}, tensor<f32>) -> {ty}"
    rounds = each(f"%p$ = {shift}\n%w& = stablehlo.optimization_barrier %p$ : {ty}", count - 1)
    signature = f"(%w0: {ty}, %zero: tensor<f32>) -> {ty}"
    return f"func.func @main{signature} {{ {rounds} return %w{count - 1} : {ty} }}"


PAST_A_LIMIT = {
    "limit of 200": lambda: "module { " * 10_000_000,
    "limit of 64": lambda: f"!a = tensor<{'1x' * 10_000_000}f32>",
    "limit of 64 MiB": lambda: "#a0 = 1\n" + each("#a& = [#a$, #a$]", 100),
    "limit of 1280 MiB": lambda: f"//{'.' * (32 << 20)}\n#a0 = 1\n" + each("#a& = [#a$, #a$]", 100),
    "limit of 4294901760": lambda: main(
        "%c = stablehlo.constant dense<1.0> : tensor<99999999999xf32>", "%c", "tensor<99999999999xf32>"
    ),
    "limit of 400": lambda: (
        each("func.func private @f$() { call @f&() : () -> () return }", 100_000)
        + "func.func private @f100000() { return }"
        + main("call @f0() : () -> ()", "%v0")
    ),
    "with its calls inlined": lambda: doubling_calls(60, f"stablehlo.sine %x : {T}"),
    "limit of 4000000": lambda: doubling_calls(18, f"chlo.digamma %x : {T} -> {T}"),
    "limit of 100000": lambda: different_kernels(101_000),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit(limit, tmp_path):
    outcome = compile_capped(PAST_A_LIMIT[limit](), tmp_path)
    print(f"{limit}: {outcome}")
    assert outcome.status > 0
    assert limit in outcome.messages


def types(count):
    return each(T, count, ", ")


def loop(initial, count, body):
    """The body gives `%n0`, `%n1`, ... for the state `%s0`, `%s1`, ..."""
    return f"""stablehlo.while({each(f"%s$ = {initial}", count, ", ")}) : {types(count)} cond {{
        %p = stablehlo.compare LT, %i, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %p : tensor<i1>
    }} do {{ {body} stablehlo.return {each("%n$", count, ", ")} : {types(count)} }}"""


def distinct_values(count, source):
    constant = f"%c$ = stablehlo.constant dense<[$.0{', 0.5' * 7}]> : {T}"
    return each(f"{constant}\n%n$ = stablehlo.subtract %c$, {source} : {T}", count)


def chain_of(statements, count, before=""):
    return main(before + each(statements, count), f"%v{count}")


def one_long_kernel(n):
    return chain_of(f"%v& = stablehlo.multiply %v$, %v0 : {T}", n)


def kernels(n):
    reverse = f"%r$ = stablehlo.reverse %v$, dims = [0] : {T}"
    return chain_of(f"{reverse}\n%v& = stablehlo.multiply %v$, %r$ : {T}", n)


def functions(n):
    function = f"func.func private @f$(%x: {T}) -> {T} {{ %y = stablehlo.abs %x : {T} return %y : {T} }}"
    return chain_of(f"%v& = call @f$(%v$) : ({T}) -> {T}", n) + each(function, n)


def updates(n):
    piece = f"%u = stablehlo.slice %v0 [0:1] : ({T}) -> tensor<1xf32>\n"
    update = f"stablehlo.dynamic_update_slice %v$, %u, %i : ({T}, tensor<1xf32>, tensor<i32>) -> {T}"
    return chain_of(f"%v& = {update}", n, before=piece)


def loops(n):
    # `@` stands in for `$`, which `loop` would itself replace.
    return chain_of("%v& = " + loop("%v@", 1, f"%n0 = stablehlo.negate %s0 : {T}").replace("@", "$"), n)


def results(n):
    return main(distinct_values(n, "%v0"), each("%n$", n, ", "), types(n))


def donated_parameters(n):
    parameters = each(f"%p$: {T} {{jax.buffer_donor = true}}", n, ", ")
    body = each(f"%n$ = stablehlo.negate %p$ : {T}", n)
    returned = each("%n$", n, ", ")
    return f"func.func @main({parameters}) -> ({types(n)}) {{ {body} return {returned} : {types(n)} }}"


def concatenation(n):
    whole = f"tensor<{8 * n}xf32>"
    joined = f"stablehlo.concatenate {each('%n$', n, ', ')}, dim = 0 : ({types(n)}) -> {whole}"
    return main(f"{distinct_values(n, '%v0')} %r = {joined}", "%r", whole)


def pieces_of_a_concatenation(n):
    whole = f"tensor<{8 * n}xf32>"
    joined = f"stablehlo.concatenate {each('%n$', n, ', ')}, dim = 0 : ({types(n)}) -> {whole}"
    pieces = "".join(
        f"%p{i} = stablehlo.slice %r [{8 * i}:{8 * i + 8}] : ({whole}) -> {T}\n" for i in range(n)
    )
    return main(f"{distinct_values(n, '%v0')} %r = {joined} {pieces}", each("%p$", n, ", "), types(n))


def loop_state(n):
    return main(f"%r:{n} = {loop('%v0', n, distinct_values(n, '%s$'))}", "%r#0")


def branches(n):
    regions = each(f"{{ %a = stablehlo.abs %v0 : {T} stablehlo.return %a : {T} }}", n, ", ")
    return main(f'%r = "stablehlo.case"(%i) ({regions}) : (tensor<i32>) -> {T}', "%r")


LONG = [one_long_kernel, kernels, functions, updates, loops]
WIDE = [results, donated_parameters, concatenation, pieces_of_a_concatenation, loop_state, branches]


@pytest.mark.parametrize("program", LONG + WIDE)
def test_growth_is_linear(program, tmp_path):
    small, large = (compile_capped(program(count), tmp_path) for count in (5_000, 50_000))
    assert (small.status, large.status) == (0, 0), small.messages + large.messages
    print(f"{program.__name__}: {small}; {large}")
    # A quadratic step would make it 100. Caches make ten times the work take somewhat longer than that.
    assert large.cpu_seconds < 20 * small.cpu_seconds
    assert large.peak_megabytes < 10 * small.peak_megabytes
