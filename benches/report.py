"""Turns the benchmark's figures into a Markdown table and a chart."""

from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

# By workload and then by engine: "run" and "first" in seconds, or "prompt" and "generation" in tokens
# a second, or "failure".
Results = dict[str, dict[str, dict[str, Any]]]


def table(results: Results) -> str:
    engines = list(next(iter(results.values()), {}))
    header = ["Workload", *(f"{e}, ms" for e in engines), *(f"{e} first, s" for e in engines)]
    lines = [header, ["---", *["---:"] * (2 * len(engines))]]
    for name, row in results.items():
        figures = [
            (row[engine], figure, scale)
            for figure, scale in (("run", 1e3), ("first", 1))
            for engine in engines
        ]
        lines.append(
            [
                name,
                *(short(cell[figure] * scale) if figure in cell else "-" for cell, figure, scale in figures),
            ]
        )
    return markdown(lines)


def rate_table(results: Results, prompt: int) -> str:
    engines = list(next(iter(results.values())))
    peers = [engine for engine in engines if engine != "vulkan"] if "vulkan" in engines else []
    header = ["Tokens a second", *engines, *(f"vulkan / {peer}" for peer in peers)]
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for figure, title in (("prompt", f"Prompt of {prompt}"), ("generation", "Generation")):
        for name, row in results.items():
            rates = {engine: cell[figure] for engine, cell in row.items() if figure in cell}
            values = [rates.get(engine) for engine in engines]
            values += [
                rates["vulkan"] / rates[it] if {"vulkan", it} <= rates.keys() else None for it in peers
            ]
            lines.append([f"{title}, {name}", *("-" if value is None else short(value) for value in values)])
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cause(done: CompletedProcess[str]) -> str:
    """The line that says why a measuring process failed."""
    lines = done.stderr.strip().splitlines() or [f"exit {done.returncode}"]
    return next((line for line in lines if "error:" in line), lines[-1])[:160]


def plugin_failed(results: Results) -> bool:
    return any("failure" in row.get("vulkan", ()) for row in results.values())


def short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    engines = list(next(iter(results.values())))
    figure = Figure(figsize=(8, 1 + 0.15 * len(results) * len(engines)), layout="constrained")
    axes = figure.subplots()
    for number, engine in enumerate(engines):
        places = [place + number / (len(engines) + 1) for place in range(len(results))]
        times = [row[engine].get("run", 0) * 1e3 for row in results.values()]
        axes.barh(places, times, 1 / (len(engines) + 1), label=engine, align="edge")
    axes.set_yticks([place + 0.4 for place in range(len(results))], list(results))
    axes.set(xscale="log", xlabel="run time, ms (shorter is better)")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path)


def write(results: Results, directory: Path) -> None:
    (directory / "table.md").write_text(table(results))
    chart(results, directory / "chart.svg")
    print(f"wrote table.md and chart.svg in {directory}")
