"""Runs one operation from StableHLO text. JAX would first rewrite many of them in simpler ones."""

from modules import execute, type_of


def run_operation(name, *arguments, like=None, attributes="", prelude="", operands=()):
    """Gives one result of the first argument's type, or a list of results typed as the arrays in `like`.

    `prelude` may define more `operands`, which are pairs of a name and a type.
    """
    results = like or arguments[:1]
    given = [(f"%a{index}", f"tensor{type_of(array)}") for index, array in enumerate(arguments)]
    names, types = (", ".join(column) for column in zip(*given, *operands, strict=True))
    result_types = ", ".join(f"tensor{type_of(array)}" for array in results)
    source = f"""func.func @main({", ".join(map(": ".join, given))}) -> ({result_types}) {{
        {prelude}
        %r:{len(results)} = "{name}"({names}) {{{attributes}}} : ({types}) -> ({result_types})
        return {", ".join(f"%r#{index}" for index in range(len(results)))} : {result_types}
    }}"""
    outputs = execute(source, arguments)
    return outputs if like else outputs[0]
