"""One of JAX's own test harnesses for each of its primitives."""

import re
import sys

from helpers import ROOT, run


def test_a_case_of_every_primitive():
    output = run(sys.executable, ROOT / "benches/harnesses.py", "--each-group", 1, "--jobs", 1).stdout
    assert int(re.findall(r"(\d+) passed", output)[-1]) >= 125, output
