"""Runs the `vkpjrt` command that was built beside the library under test."""

import json
from pathlib import Path

import vkpjrt
from helpers import run

PROGRAM = Path(vkpjrt.library_path()).with_name("vkpjrt")


def command(line, *words, **options):
    """Gives the JSON report. It runs in the current folder, with the disk cache there too."""
    options = {"VKPJRT_CACHE_DIR": "cache"} | options
    return json.loads(run(PROGRAM, "--json", *line.split(), *words, **options).stdout)
