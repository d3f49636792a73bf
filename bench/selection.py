"""False and missed features, error and cover on synthetic problems, beside the peers."""

from functools import partial

from runner import Bench
from runner.predicting_peers import PEERS
from support.trials import Score, Setting, average, run_trials, score

# The rules were tuned on seeds below this one.
FIRST_SEED = 10_000

# For each problem, the bounds on fields of Score.
TARGETS: dict[Setting, dict[str, dict[str, float]]] = {
    Setting(1_000, 10, 3): {"false": {"at_most": 0.4}},
    Setting(2_000, 100, 10): {"false": {"at_most": 1.2}},
    Setting(500, 100, 10, "neighbours"): {"false": {"at_most": 1.2}},
    Setting(500, 100, 0): {"false": {"at_most": 0.3}},
    Setting(150, 1_000, 10): {
        "false": {"at_most": 1},
        "error": {"at_most": 1.2},
        "cover": {"at_least": 0.9},
    },
    Setting(100, 500, 20, noise_sd=0.3): {
        "false": {"at_most": 2.5},
        "all_found": {"at_least": 0.9},
    },
}


def score_peer(peer: str, setting: Setting, seeds: range) -> Score:
    rows = setting.rows
    return average(
        score(setting, p, PEERS[peer](p.x[:rows], p.y[:rows], p.x[rows:]))
        for p in map(setting.draw, seeds)
    )


def report(bench: Bench, workload: str, result: Score) -> None:
    bench.check(
        f"{workload}: false",
        result.false,
        missed=result.missed,
        error=result.error,
        cover=result.cover,
    )


def run(bench: Bench) -> None:
    bench.db.set(default_toast_compression="lz4")  # gives up on random numbers far sooner
    seeds = range(60) if bench.small else range(FIRST_SEED, FIRST_SEED + 100)
    peer_seeds = seeds[: 3 if bench.small else 10]
    for setting, targets in TARGETS.items():
        if not bench.wants(str(setting)):
            continue
        ours = run_trials(bench.db, setting, seeds)
        for field, bounds in targets.items():
            bench.check(f"{setting}: {field}", getattr(ours, field), **bounds)
        report(bench, f"{setting}, sbl", ours)
        paper = run_trials(bench.db, setting, peer_seeds, selection="evidence")
        report(bench, f"{setting}, sbl evidence", paper)
        for peer in PEERS:
            work = partial(score_peer, peer, setting, peer_seeds)
            if timing := bench.peer(f"{peer} {setting}", work):
                report(bench, f"{setting}, {peer}", timing.value)
