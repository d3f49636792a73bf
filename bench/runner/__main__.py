"""Finds the benchmarks, runs those asked for, and saves their results."""

import argparse
import importlib
import json
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from support import ROOT

from runner.bench import RESULTS, Bench


def parse_arguments(available: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(available)}; all by default")
    add("--data", type=Path, default=os.environ.get("DATA"), help="public data sets; or DATA=dir")
    add("--only", default="", metavar="REGEX", help="only the workloads whose names match")
    add("--small", action="store_true", help="smaller inputs, for tuning")
    add("--peers", choices=["run", "cached", "skip"], default="run", help="cached: the last times")
    add("--repeats", type=int, default=5, help="report the best of this many runs")
    arguments = parser.parse_intermixed_args([re.sub("^DATA=", "--data=", a) for a in sys.argv[1:]])
    for name in set(arguments.names) - set(available):
        parser.error(f"there is no benchmark {name}; choose from {', '.join(available)}")
    return arguments


def describe_machine(bench: Bench) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": str(os.cpu_count()),
        "postgresql": bench.db.value("SHOW server_version"),
        **{peer: version(peer) for peer in ("scikit-learn", "fastrvm")},
        **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
    }


def main() -> int:
    available = sorted(path.stem for path in (ROOT / "bench").glob("[!_]*.py"))
    arguments = parse_arguments(available)
    RESULTS.mkdir(parents=True, exist_ok=True)
    verdicts = []
    for name in arguments.names or available:
        print(f"\n== {name}", flush=True)
        bench = Bench(name, arguments)
        importlib.import_module(name).run(bench)
        report = {"machine": describe_machine(bench), "small": bench.small, "rows": bench.results}
        (RESULTS / f"{name}.json").write_text(json.dumps(report, indent=1) + "\n")
        verdicts += [row["met"] for row in bench.results if row["met"] is not None]
        bench.close()
    print(f"\n{sum(verdicts)} targets met, {verdicts.count(False)} missed; details in {RESULTS}")
    return 0 if all(verdicts) else 1


sys.exit(main())
