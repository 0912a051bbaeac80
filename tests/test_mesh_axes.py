"""Replica groups that are given as axes of a mesh, as newer releases of JAX give them."""

import io
from pathlib import Path

import pytest
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from command_line import command

pytestmark = pytest.mark.usefixtures("in_a_folder")

PROGRAM = """module attributes {{mhlo.num_partitions = 4 : i32}} {{
  {declared}
  func.func @main(%x: tensor<1xf32>) -> tensor<{size}xf32> {{
    %y = "stablehlo.all_gather"(%x) {{
      all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
      replica_groups = {groups}, use_global_device_ids
    }} : (tensor<1xf32>) -> tensor<{size}xf32>
    return %y : tensor<{size}xf32>
  }}
}}"""
SQUARE = 'axes = [#stablehlo.mesh_axis<name = "x", size = 2>, #stablehlo.mesh_axis<name = "y", size = 2>]'
LINE = 'axes = [#stablehlo.mesh_axis<name = "x", size = 4>]'
SHUFFLED = f"{SQUARE}, device_ids = dense<[3, 0, 1, 2]> : tensor<4xi64>"


def along(mesh, *axes):
    mesh = mesh if mesh.startswith("@") else f"#stablehlo.mesh<{mesh}>"
    axes = ", ".join(f"#stablehlo.axis_ref<name = {axis}>" for axis in axes)
    return f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = [{axes}]>"


def forms(text):
    with make_ir_context():
        module, unversioned = ir.Module.parse(text), io.BytesIO()
        module.operation.write_bytecode(unversioned)
        printed = str(module).encode()
        portable = stablehlo.serialize_portable_artifact(module, "1.16.0", True)
    return text.encode(), printed, unversioned.getvalue(), portable


def compiled(source, **options):
    Path("source").write_bytes(source)
    return command("compile source -o saved.blob", **options)


@pytest.mark.parametrize(
    ("groups", "listed"),
    [
        (along(SQUARE, '"x"'), [[0, 2], [1, 3]]),
        (along(SQUARE, '"y"', '"x"'), [[0, 2, 1, 3]]),
        (along(SHUFFLED, '"y"'), [[3, 0], [1, 2]]),
        (along(LINE, '"x", sub_axis_info = (1)2'), [[0, 2], [1, 3]]),
        (along("@square", '"y"'), [[0, 1], [2, 3]]),
    ],
)
def test_each_form_is_the_program_that_lists_its_groups(groups, listed):
    def fingerprint(source):
        return compiled(source)["fingerprint"]

    size, declared = len(listed[0]), 'sdy.mesh @square = <["x"=2, "y"=2]>' if "@" in groups else ""
    matrix = f"dense<{listed}> : tensor<{len(listed)}x{size}xi64>"
    expected = fingerprint(PROGRAM.format(groups=matrix, size=size, declared="").encode())
    for source in forms(PROGRAM.format(groups=groups, size=size, declared=declared)):
        assert fingerprint(source) == expected
    assert fingerprint(Path("saved.blob").read_bytes()) == expected


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (along(SQUARE, '"z"'), "no axis z"),
        (along("@absent", '"x"'), "no mesh @absent"),
        (along(LINE, '"x", sub_axis_info = (0)2'), "no such part"),
        (along(LINE.replace("4", "2"), '"x"'), "the mesh has 2 devices"),
    ],
)
def test_wrong_axes_are_named(groups, message):
    report = compiled(PROGRAM.format(groups=groups, size=2, declared="").encode(), status=4)
    assert message in report["error"]["message"]
