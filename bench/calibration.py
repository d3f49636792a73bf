"""The share of false features and the cover of 95% intervals, across sizes, features and noise."""

from runner import Bench
from support.trials import HELD_OUT, Setting, run_trials

# The rules were tuned on seeds below this one.
FIRST_SEED = 10_000

SETTINGS = [
    # Very small groups
    Setting(8, 2, 1),
    Setting(12, 2, 1),
    Setting(12, 10, 0),
    Setting(12, 10, 3),
    Setting(12, 10, 3, noise_sd=0.3),
    # Rows and columns
    Setting(20, 2, 1),
    Setting(20, 10, 3),
    Setting(20, 100, 3),
    Setting(20, 10_000, 0),
    Setting(20, 10_000, 1, noise_sd=0.3),
    Setting(50, 30, 10),
    Setting(50, 100, 10),
    Setting(100, 10, 1),
    Setting(100, 80, 60),
    Setting(100, 100, 10),
    Setting(100, 1_000, 0),
    Setting(100, 10_000, 5),
    Setting(200, 10, 3),
    Setting(500, 5_000, 20),
    Setting(1_000, 100, 1),
    Setting(1_000, 100, 50),
    Setting(1_000, 1_000, 100),
    Setting(1_000, 10_000, 20),
    Setting(10_000, 100, 10),
    Setting(1_000_000, 2, 1),
    Setting(1_000_000, 10, 3),
    # Correlated features
    Setting(50, 10, 3, "neighbours"),
    Setting(150, 1_000, 10, "neighbours"),
    Setting(2_000, 100, 10, "neighbours"),
    Setting(50, 1_000, 5, "factors"),
    Setting(100, 1_000, 5, "factors"),
    Setting(100, 1_000, 10, "factors"),
    Setting(2_000, 100, 10, "factors"),
    # 0/1 and skewed features
    Setting(50, 10, 3, "binary"),
    Setting(200, 1_000, 10, "binary"),
    Setting(2_000, 100, 10, "binary"),
    Setting(2_000, 100, 10, "rare"),
    Setting(3_000, 300, 0, "levels"),
    # Heavy tails
    Setting(20, 10, 3, noise="t3"),
    Setting(150, 1_000, 10, noise="t3"),
    Setting(2_000, 100, 10, noise="t3"),
    Setting(2_000, 100, 10, noise="lognormal"),
    Setting(2_000, 100, 10, "binary", "t3"),
    Setting(2_000, 100, 10, "rare", "t3"),
    Setting(2_000, 100, 10, "mostly zero", "t3"),
    Setting(500, 100, 5, "skewed", "t3"),
    Setting(3_000, 300, 0, "levels", "t3"),
    Setting(3_000, 300, 0, "levels", "lognormal"),
    Setting(3_000, 300, 30, "levels", "t3"),
]


def run(bench: Bench) -> None:
    bench.db.set(default_toast_compression="lz4")  # gives up on random numbers far sooner
    for setting in SETTINGS:
        if not bench.wants(str(setting)):
            continue
        values = (setting.rows + HELD_OUT) * setting.columns
        # A share of false features needs many runs when each run keeps only a few.
        count = min(500, max(40 if setting.columns <= 10 else 10, 25_000_000 // values))
        seeds = range(count // 5) if bench.small else range(FIRST_SEED, FIRST_SEED + count)
        result = run_trials(bench.db, setting, seeds)
        if setting.true:
            # The aim is about a tenth.
            bench.check(
                f"{setting}: false share", result.false_share, at_most=0.12, missed=result.missed
            )
        else:
            bench.check(f"{setting}: false", result.false, at_most=0.3)
        bench.check(
            f"{setting}: cover", result.cover, 0.9, 0.97, error=result.error, seeds=len(seeds)
        )
