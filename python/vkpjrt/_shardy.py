"""Has the Shardy inside jaxlib give every value of a program a sharding, and place its collectives.

The library then makes each device's program. It is right without this step too, but may gather much more.
Shardy's own passes from global to local shapes are not used, since they abort the process on some programs.
"""

import logging
from typing import Any

from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import sdy

PASSES = ("sdy-propagation-pipeline", "func.func(sdy-insert-explicit-reshards{enable-full-version=true})")
_COLLECTIVES = ("sdy.all_reduce", "sdy.replicated_to_unreduced", "sdy.sharded_to_unreduced")
# Shardy names the factors of a rule from "i" on.
_FACTORS = "ijklmnopqrstuvwxyz"

_log = logging.getLogger("vkpjrt")


def is_wanted(module: Any) -> bool:
    attributes = module.operation.attributes
    partitions = attributes["mhlo.num_partitions"].value if "mhlo.num_partitions" in attributes else 1
    return partitions > 1 and any(operation.operation.name == "sdy.mesh" for operation in module.body)


def propagated(module: Any) -> Any:
    """A new module, since JAX keeps the one that it lowered."""
    with module.context, module.operation.location:
        copy = ir.Module.create()
        for name in module.operation.attributes:
            copy.operation.attributes[name] = module.operation.attributes[name]
        for operation in module.body:
            copy.body.append(operation.operation.clone(ip=False))
        try:
            for name in PASSES:
                for operation in _operations(copy, "chlo."):
                    _give_a_rule(operation)
                passmanager.PassManager.parse(f"builtin.module({name})").run(copy.operation)
        except (ValueError, ir.MLIRError) as cause:
            _log.warning("Shardy failed, so each operation is sharded as its operands are: %s", cause)
            return module
        _make_serializable(copy)
        return copy


def _operations(module: Any, *prefixes: str) -> list[Any]:
    found = []

    def visit(operation: Any) -> Any:
        if operation.name.startswith(prefixes):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _give_a_rule(operation: Any) -> None:
    """Shardy has none for CHLO, such as the `erfc` of a GELU, and would take its results for replicated."""
    shapes = [ir.ShapedType(value.type).shape for value in (*operation.operands, *operation.results)]
    rank, is_top_k = len(shapes[0]), operation.name == "chlo.top_k"
    is_elementwise = operation.name != "chlo.ragged_dot" and all(shape == shapes[0] for shape in shapes)
    if operation.operands and 0 < rank <= len(_FACTORS) and (is_top_k or is_elementwise):
        tensor, last = f"[{', '.join(_FACTORS[:rank])}]", f"{{{_FACTORS[rank - 1]}}}"
        sides = (", ".join([tensor] * len(side)) for side in (operation.operands, operation.results))
        sizes = ", ".join(f"{name}={size}" for name, size in zip(_FACTORS, shapes[0], strict=False))
        whole = f" need_replication={last} blocked_propagation={last}" if is_top_k else ""
        rule = "#sdy.op_sharding_rule<({})->({}) {{{}}}{}>".format(*sides, sizes, whole)
        operation.attributes["sdy.sharding_rule"] = ir.Attribute.parse(rule)


def _make_serializable(module: Any) -> None:
    """jaxlib sends a plugin VHLO, in which none of these is valid."""
    for operation in _operations(module, "chlo.", *_COLLECTIVES):
        if operation.name.startswith("chlo."):
            for name in ("sdy.sharding", "sdy.sharding_rule"):
                if name in operation.attributes:
                    del operation.attributes[name]
            continue
        # The library knows which values are unreduced, so a reshard says as much.
        reshard = sdy.ReshardOp(
            operation.operands[0],
            operation.attributes["out_sharding"],
            loc=operation.location,
            ip=ir.InsertionPoint(operation),
        )
        operation.result.replace_all_uses_with(reshard.result)
        operation.erase()
