"""Runs the code in README.md and docs/, in a home folder and a view of the checkout that are its own."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import vkpjrt
from helpers import ROOT, run

PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
# These build a release, run the tests or measure speed. `make test-slow` covers `pip install`.
TOO_SLOW = re.compile(r"\b(make (?!install\b)|pip install|cargo )")
TESTED = {
    ("README.md", "python"),
    ("README.md", "sh"),
    ("c-api.md", "python"),
    ("c-api.md", "sh"),
    ("caching.md", "c"),
    ("command.md", "sh"),
    ("devices.md", "sh"),
    ("exporters.md", "python"),  # In test_exporters.py.
    ("jax.md", "python"),
    ("settings.md", "sh"),
    ("several-devices.md", "python"),
    ("shipping.md", "c"),
    ("shipping.md", "python"),
    ("shipping.md", "sh"),
}


def blocks(page):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language != "text" and not TOO_SLOW.search(code)]


def block(page, language):
    (code,) = (code for its_language, code in blocks(page) if its_language == language)
    return code


@pytest.fixture
def run_block(tmp_path, prefix):
    for name in ("Makefile", "examples", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    variables = {
        "HOME": tmp_path,
        "VKPJRT_CACHE_DIR": tmp_path / "cache",
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        # `make install` takes the library under test, and builds nothing.
        "MAKEFLAGS": f"RELEASE={Path(vkpjrt.library_path()).parent} SOURCES=",
    }

    def run_block(page, language):
        interpreter = {"python": (sys.executable, "-c"), "sh": ("sh", "-ec")}[language]
        return run(*interpreter, block(page, language), cwd=tmp_path, **variables).stdout

    return run_block


def test_no_block_is_left_out():
    assert {(page, language) for page in PAGES for language, _ in blocks(page)} == TESTED


def test_the_make_targets_and_links_exist():
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    for page, text in PAGES.items():
        assert set(re.findall(r"(?:^|`)make ([a-z-]+)(?=`| [A-Z]| +#|$)", text, re.MULTILINE)) <= targets, (
            page
        )
        folder = ROOT if page == "README.md" else ROOT / "docs"
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            linked = folder / (file or page)
            assert linked.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], (
                    page,
                    anchor,
                )


@pytest.mark.parametrize("page", ["README.md", "jax.md"])
def test_the_first_jax_program(run_block, page):
    assert run_block(page, "python").startswith("vulkan:0")


def test_the_first_sharded_program(run_block):
    assert run_block("several-devices.md", "python") == "28.0\n"


@pytest.mark.parametrize("page", ["README.md", "c-api.md"], ids=["pkg-config", "cmake"])
def test_installing_and_the_first_c_program(run_block, page):
    assert run_block(page, "sh").splitlines()[-1].startswith("1 4 9 16")


def test_exporting_a_model_and_running_it_with_the_command(run_block, tmp_path):
    run_block("c-api.md", "python")
    run_block("command.md", "sh")
    assert np.load(tmp_path / "y.npy").tolist() == [[8, 8, 8, 8]]


def test_shipping_a_model(run_block, build, tmp_path):
    run_block("shipping.md", "python")
    assert "prepared: 32x8" in run_block("shipping.md", "sh")
    assert np.load(tmp_path / "y.npy").tolist() == [[8, 8, 8, 8]] * 3
    (tmp_path / "prepare.c").write_text(f"""
        #include "{ROOT}/c_tests/support.h"
        int main(void) {{
            vkpjrt_client *client = new_client();
            const vkpjrt_device *device = vkpjrt_client_device(client, 0);
            vkpjrt_executable *any_size = NULL, *five_rows = NULL;
            vkpjrt_blob *blob = NULL;
            {block("shipping.md", "c")}
            return rows != 5;
        }}
    """)
    run(build(str(tmp_path / "prepare.c")), cwd=tmp_path, VK_INSTANCE_LAYERS=None)


def test_tracing(run_block, tmp_path):
    (tmp_path / "model.py").write_text(block("jax.md", "python"))
    run_block("settings.md", "sh")
    names = [event["name"] for event in json.loads((tmp_path / "trace.json").read_text())]
    assert any(name.endswith("model.py:6") for name in names), names


def test_compiling_with_a_profile(run_block, tmp_path):
    (tmp_path / "program.py").write_text(block("jax.md", "python"))
    run_block("devices.md", "sh")
    targets = [json.loads(path.read_text()) for path in tmp_path.glob("dump/*/target.json")]
    assert {target["compute_units"] for target in targets} == {132}


def test_saving_and_loading_a_blob(build, tmp_path):
    (tmp_path / "blob.c").write_text(f"""
        #include "{ROOT}/c_tests/support.h"
        int main(void) {{
            vkpjrt_client *client = new_client();
            const vkpjrt_device *device = vkpjrt_client_device(client, 0);
            vkpjrt_executable *compiled = compile(client, ADD, NULL), *executable = compiled;
            vkpjrt_blob *blob = NULL;
            {block("caching.md", "c")}
            CHECK(executable != compiled);
            return strcmp(vkpjrt_executable_fingerprint(executable), vkpjrt_executable_fingerprint(compiled));
        }}
    """)
    run(build(str(tmp_path / "blob.c")), cwd=tmp_path, VK_INSTANCE_LAYERS=None)
