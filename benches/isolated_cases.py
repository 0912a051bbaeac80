"""Run many cases in child processes, so that a crash or a hang costs one case, not the run."""

import argparse
import collections
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

CASES_PER_CHILD = 400


class Skip(Exception):
    """The reference itself cannot run this case."""


def serve(check: Callable[[str], None]) -> None:
    """A child's side. Verdicts start with `@`, which sets them apart from whatever a case prints."""
    for name in json.loads(sys.stdin.read()):
        try:
            check(name)
            verdict = ["passed", ""]
        except Skip as reason:
            verdict = ["skipped", str(reason)]
        except Exception as error:
            verdict = ["failed", " ".join(f"{type(error).__name__}: {error}".split())[:240]]
        print("\n@", json.dumps(verdict), flush=True)


def verdicts(names: list[str], timeout: float) -> Iterator[list[str]]:
    """The verdicts of one child, which ends early at its first crash or hang."""
    command = [sys.executable, *sys.argv, "--serve"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as child:
        assert child.stdin and child.stdout
        json.dump(names, child.stdin)
        child.stdin.close()
        lines: queue.Queue[str] = queue.Queue()

        def forward() -> None:
            for line in child.stdout or ():
                if line.startswith("@ "):
                    lines.put(line[2:])
            lines.put(json.dumps(["crashed", f"exit {child.wait()}"]))

        threading.Thread(target=forward, daemon=True).start()
        for _ in names:
            try:
                verdict = json.loads(lines.get(timeout=timeout))
            except queue.Empty:
                child.kill()
                verdict = ["crashed", f"no result in {timeout:.0f} s"]
            yield verdict
            if verdict[0] == "crashed":
                return


def run_shard(names: list[str], timeout: float) -> dict[str, list[str]]:
    results: dict[str, list[str]] = {}
    while batch := names[len(results) :][:CASES_PER_CHILD]:
        for name, verdict in zip(batch, list(verdicts(batch, timeout)), strict=False):
            results[name] = verdict
            if verdict[0] in ("failed", "crashed"):
                print(f"{verdict[0]} {name}: {verdict[1]}", flush=True)
    return results


def spread(names: list[str], group_of: dict[str, str], count: int) -> list[str]:
    """From each group, the middle case of each of `count` equal parts."""
    groups = collections.defaultdict(list)
    for name in sorted(names):
        groups[group_of[name]].append(name)
    picks = (
        cases[len(cases) * (2 * n + 1) // (2 * count)] for cases in groups.values() for n in range(count)
    )
    return list(dict.fromkeys(picks))


def report_groups(verdict_of: dict[str, str], group_of: dict[str, str]) -> None:
    total = collections.Counter(group_of[n] for n, v in verdict_of.items() if v != "skipped")
    passed = collections.Counter(group_of[n] for n, v in verdict_of.items() if v == "passed")
    for name in sorted(total - passed):
        print(f"group {name}: {passed[name]} of {total[name]}")


def argument_parser(about: str) -> argparse.ArgumentParser:
    """The options that `run` reads. A script may add its own."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("-k", default="", help="only the cases whose name contains this")
    parser.add_argument("--every", type=int, default=1, help="only every Nth case")
    parser.add_argument("--offset", type=int, default=0, help="first case taken by --every")
    parser.add_argument(
        "--each-group", type=int, metavar="N", help="only N cases of each group, spread over it"
    )
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--timeout", type=float, default=90, help="seconds per case")
    parser.add_argument("--need", type=float, default=100, help="percent that must pass")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    return parser


def run(options: argparse.Namespace, group_of: dict[str, str], check: Callable[[str], None]) -> int:
    """Checks the cases that `group_of` names, and gives the exit status. Each child is this script again."""
    if options.serve:
        serve(check)
        return 0

    chosen = [name for name in group_of if options.k in name][options.offset :: options.every]
    if options.each_group:
        chosen = spread(chosen, group_of, options.each_group)
    shards = [chosen[job :: options.jobs] for job in range(options.jobs)]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda shard: run_shard(shard, options.timeout), shards))
    verdict_of = {name: verdict[0] for shard in results for name, verdict in shard.items()}
    report_groups(verdict_of, group_of)
    count = collections.Counter(verdict_of.values())
    share = 100 * count["passed"] / max(1, len(chosen) - count["skipped"])
    kinds = ", ".join(f"{count[kind]} {kind}" for kind in ("failed", "crashed", "skipped"))
    print(f"{share:.1f}%: {count['passed']} passed, {kinds}")
    return share < options.need or count["crashed"] > 0
