"""What a benchmark calls to load data, take timings and report them against targets."""

import argparse
import hashlib
import math
import pickle
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from support import ROOT, Server

from runner.measure import Timing, best_time, measure_peer, measure_query, timed

RESULTS = ROOT / "build/bench"
ROUNDS = 3
QUICK_SECONDS = 2
VERDICTS = {True: "met", False: "MISSED", None: ""}

Side = Callable[[], Timing | None]
Timings = dict[str, Timing | None]


class Bench:
    """One benchmark's run. `db` is a connection with parallel plans turned off."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.name = name
        self.small: bool = arguments.small
        self.results: list[dict[str, Any]] = []
        self._arguments = arguments
        self._options = "-c search_path=bench,public -c max_parallel_workers_per_gather=0"
        self.db = Server().connect(options=self._options)
        self.db.execute("CREATE SCHEMA bench; CREATE EXTENSION pg_prewarm SCHEMA bench")

    def close(self) -> None:
        self.db.execute("DROP SCHEMA bench CASCADE")
        self.db.close()

    def wants(self, workload: str) -> bool:
        """Whether --only lets this workload run."""
        return bool(re.search(self._arguments.only, workload))

    def data(self, file_name: str) -> Path | None:
        """A public data set, from DATA=dir or data/. Says so when it is in neither."""
        for directory in filter(None, [self._arguments.data, ROOT / "data"]):
            if (directory / file_name).exists():
                return directory / file_name
        print(f"skipped: {file_name} is missing; pass DATA=dir")
        return None

    def load(self, table: str, /, **columns: ArrayLike) -> None:
        self.db.load(table, **columns)
        self.settle(table)

    def settle(self, table: str) -> None:
        """Leaves a new table as autovacuum would, so that no timed scan pays for its loading."""
        self.db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")
        # A scan alone would not keep a table of over a quarter of shared_buffers in them.
        self.db.execute(
            "SELECT pg_prewarm(oid) FROM pg_class WHERE oid = %s::regclass AND relkind = 'r'",
            [table],
        )

    def query(self, query: str, **settings: object) -> Timing:
        """Times a whole query, in a new backend so that its peak memory is its own."""
        with Server().connect(options=self._options) as db:
            db.execute("LOAD 'sbl'")
            db.set(**settings)
            return measure_query(db, query, self._arguments.repeats)

    def first_query(self, query: str, **settings: object) -> Timing:
        """Times a query as the first of its session, which loads sbl and maps the table's pages."""

        def seconds() -> float:
            with Server().connect(options=self._options) as db:
                db.set(**settings)
                return timed(partial(db.execute, query))[0]

        return Timing(best_time(seconds, seconds(), self._arguments.repeats), math.nan)

    def peer(self, key: str, work: Callable[[], Any], timeout: float = 600) -> Timing | None:
        """Times a peer, or gives None under --peers skip. `key` names both peer and workload."""
        if self._arguments.peers == "skip":
            return None
        digest = hashlib.sha256(f"{self.name} {self.small} {key}".encode()).hexdigest()
        saved = RESULTS / "peers" / digest
        if self._arguments.peers == "cached" and saved.exists():
            return pickle.loads(saved.read_bytes())
        timing = measure_peer(work, self._arguments.repeats, timeout)
        saved.parent.mkdir(exist_ok=True)
        saved.write_bytes(pickle.dumps(timing))
        return timing

    def in_turn(self, ours: Side, others: dict[str, Side]) -> tuple[Timing, Timings]:
        """Times each side, and the quick ones again in turn, so that slow spells hit all alike."""
        sides = {"sbl": ours} | others
        best = {name: side() for name, side in sides.items()}
        for name in [*sides] * (ROUNDS - 1):
            if (old := best[name]) and old.seconds < QUICK_SECONDS and (new := sides[name]()):
                old.seconds = min(old.seconds, new.seconds)
        first = best.pop("sbl")
        assert first
        return first, best

    def queries_in_turn(self, ours: str, name: str, other: str) -> tuple[Timing, Timings]:
        return self.in_turn(partial(self.query, ours), {name: partial(self.query, other)})

    def compare(
        self,
        workload: str,
        ours: Timing,
        rivals: Timings,
        faster: float | None = None,
        within: float | None = None,
        also: Timings | None = None,
    ) -> None:
        """Reports ours against the fastest rival: `faster` times as fast, `within` times as slow.

        Timings under `also` are shown, and have no part in the ratio.
        """
        others = {name: t for name, t in (rivals | (also or {})).items() if t}
        best = min((t.seconds for t in rivals.values() if t), default=None)
        speedup = best / ours.seconds if best else None
        met, verdict = None, ""
        if speedup and within:
            met = 1 / speedup <= within
            verdict = f"{1 / speedup:.2f}x the time, target at most {within:g}x"
        elif speedup:
            met = speedup >= faster if faster else None
            verdict = f"{speedup:.2f}x as fast" + (f", target {faster:g}x" if faster else "")
        timings = {"sbl": ours} | others
        self._record(
            workload,
            verdict,
            met,
            speedup=speedup,
            faster=faster,
            within=within,
            timings={
                name: {"seconds": t.seconds, "peak_mb": t.peak_mb, "finished": t.finished}
                for name, t in timings.items()
            },
        )
        for name, t in timings.items():
            bound = "" if t.finished else " (stopped)"
            print(f"    {name:<28}{t.seconds * 1000:>12,.1f} ms{t.peak_mb:>10,.1f} MB{bound}")

    def check(
        self,
        workload: str,
        value: float,
        at_least: float = -math.inf,
        at_most: float = math.inf,
        **beside: float | str | None,
    ) -> None:
        """Reports any other figure against its bounds. `beside` adds figures to the line."""
        given = {"at_least": at_least, "at_most": at_most}
        bounds = {name: bound for name, bound in given.items() if math.isfinite(bound)}
        notes = [
            f"{name.replace('_', ' ')} {figure if isinstance(figure, str) else f'{figure:.5g}'}"
            for name, figure in (bounds | beside).items()
            if figure is not None
        ]
        met = bool(at_least <= value <= at_most) if bounds else None
        text = ", ".join([f"{value:.5g}", *notes])
        self._record(workload, text, met, value=float(value), **bounds, **beside)

    def _record(self, workload: str, text: str, met: bool | None, **figures: Any) -> None:
        self.results.append({"workload": workload, "met": met, **figures})
        print(f"{workload:<52} {text}  {VERDICTS[met]}".rstrip(), flush=True)
