"""The chat's command line."""

import argparse
import math
import secrets
from collections.abc import Callable

import jax.numpy as jnp

from decoder import DEFAULT_POSITIONS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPES = {"bf16": jnp.bfloat16, "f16": jnp.float16, "f32": jnp.float32}
DEFAULTS = {"tokens": 256, "dtype": "bf16", "temperature": 0.6, "top_k": 50, "top_p": 0.9}
#: Two back ends round 16-bit results differently, and soon part ways.
CHECK_DEFAULTS = DEFAULTS | {"tokens": 40, "dtype": "f32", "temperature": 0.0}


def bounded(kind: type, expected: str, allows: Callable[[float], bool]) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            value: float = kind(text)
            if allows(value):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")

    return convert


POSITIVE = bounded(int, "a whole number above 0", lambda it: it > 0)
NATURAL = bounded(int, "a whole number, 0 or more", lambda it: it >= 0)


def parse() -> argparse.Namespace:
    """What was not given is None, until `with_defaults`."""
    parser = argparse.ArgumentParser(
        description="Chats with a Llama-style model on a Vulkan device. A GPT-2 model continues the prompt."
    )
    add = parser.add_argument
    add("prompt", nargs="?", help="answer this and stop; without it, each line of input is a turn")
    add("--model", default=DEFAULT_MODEL, help="a name on the model hub, or a folder (default: %(default)s)")
    add("--tokens", type=POSITIVE, help=f"the most in one answer (default: {DEFAULTS['tokens']})")
    # GPT-2's command takes these for --tokens, as no other flag of its own begins so.
    add("--t", "--to", dest="tokens", type=POSITIVE, help=argparse.SUPPRESS)
    add("--check", action="store_true", help="compare one answer with the CPU back end's; greedy, in f32")
    add("--system", help="the system message (default: the model's own)")
    add("--dtype", choices=TYPES, help=f"the type to compute in (default: {DEFAULTS['dtype']})")
    add("--bits", type=int, choices=(8, 4), help="quantise the matrices")
    add("--positions", type=POSITIVE, help=f"the tokens that the cache holds (default: {DEFAULT_POSITIONS})")

    sampling = parser.add_argument_group("sampling")
    either = sampling.add_mutually_exclusive_group()
    either.add_argument(
        "--temperature",
        type=bounded(float, "a number, 0 or more", lambda it: 0 <= it < math.inf),
        help=f"default: {DEFAULTS['temperature']}",
    )
    either.add_argument(
        "--greedy", dest="temperature", action="store_const", const=0.0, help="take the likeliest token"
    )
    sampling.add_argument(
        "--top-k", type=NATURAL, help=f"keep this many tokens; 0 keeps all (default: {DEFAULTS['top_k']})"
    )
    sampling.add_argument(
        "--top-p",
        type=bounded(float, "a number above 0 and at most 1", lambda it: 0 < it <= 1),
        help=f"of those, keep the likeliest that have this share (default: {DEFAULTS['top_p']})",
    )
    sampling.add_argument("--seed", type=NATURAL, help="default: a new one each run")
    given = parser.parse_args()
    if given.check and given.dtype == "f16":
        parser.error("--check cannot take --dtype f16, because JAX's CPU back end has no attention in f16")
    return given


def with_defaults(given: argparse.Namespace) -> argparse.Namespace:
    defaults = (CHECK_DEFAULTS if given.check else DEFAULTS) | {"seed": secrets.randbits(64)}
    return argparse.Namespace(
        **{name: defaults.get(name) if value is None else value for name, value in vars(given).items()}
    )
