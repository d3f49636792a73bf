"""What the benchmarks share. A benchmark is a file bench/NAME.py with `def run(bench: Bench)`."""

from runner.bench import Bench
from runner.measure import Timing

__all__ = ["Bench", "Timing"]
