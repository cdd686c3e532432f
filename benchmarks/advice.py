"""Is the advice right where a plain comparison misleads, and are sound tests left alone?

    python -m benchmarks.advice [--worlds 100]

Each simulated world goes through the real analysis. It fails if advice is withheld in over 5% of the sound ones.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.advice_worlds import DAYS, START, breaks, fades, shop
from pusula.actions.analysis.run import analyze
from pusula.actions.experiments import registry
from pusula.data.workspace import Workspace
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec
from pusula.settings import Settings
from pusula.times import utc_now

# Each with its primary metric.
SOUND = {
    "equal models": (shop, "click_mrr"),
    "a steady gain of 8%": (partial(shop, effect=lambda day, age: 1.08), "ctr"),
    "a gain of 20% on weekdays and 10% at weekends": (
        partial(shop, effect=lambda day, age: np.where(day % 7 < 5, 1.2, 1.1)),
        "ctr",
    ),
    "revenue up 25%, with skewed orders": (partial(shop, buying=1.25), "revenue"),
    "the same, with very skewed orders": (partial(shop, buying=1.25, spending=1.5), "revenue"),
}
MISLEADING = {
    "30% of the treatment's lists are empty": (partial(shop, empty=(0.05, 0.3)), "ctr"),
    "+35%, and −20% from day 17": (partial(shop, effect=breaks(16)), "ctr"),
    "+35%, and −20% from day 7": (partial(shop, effect=breaks(6)), "ctr"),
    "novelty: +60%, fading in days": (partial(shop, effect=fades), "ctr"),
    "seven big spenders hide a gain of 50%": (partial(shop, buying=1.5, wholesalers=7), "revenue"),
}
NEW_CHECKS = ("changed_over_time", "outlier_users")


def run(name, seed):
    world, metric = (SOUND | MISLEADING)[name]
    spec = ExperimentSpec.model_validate(
        {
            "key": "feed",
            "start": str(START),
            "end": str(START + np.timedelta64(DAYS, "D")),
            "test": "fixed",
            "variants": [{"name": "a"}, {"name": "b"}],
            "online": {"metric": metric},
            "metrics": {"revenue": {"type": "mean", "of": "value(order)"}},
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        world(seed).to_parquet(lake := Path(folder, "events.parquet"))
        with Workspace(Settings(home=Path(folder, "home"), database_url=None, lake=str(lake))) as workspace:
            registry.store_definition(workspace.database, spec, utc_now(), Revision())
            analysis = analyze(workspace, "feed")
    causes = [cause.code for cause in analysis.causes if cause.status == "found"]
    is_withheld = any(each.withholds_advice and each.code in NEW_CHECKS for each in analysis.health.checks)
    blocked = ["withheld"] if is_withheld or analysis.verdict.harmed_guardrails else []
    return [analysis.verdict.advice, *causes, *blocked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=100, help="Of each sound kind. The others get a third as many.")
    worlds, withheld = parser.parse_args().worlds, 0
    columns = ("ship", "keep", "check", "withheld", "changed_over_time", "novelty_effect")
    print(f"| world | tests | {' | '.join(columns)} |\n|:--|{'--:|' * (len(columns) + 1)}")
    with ProcessPoolExecutor() as pool:
        for place, name in enumerate(SOUND | MISLEADING):
            seeds = range(1000 * place, 1000 * place + (worlds if name in SOUND else worlds // 3))
            counts = Counter(each for found in pool.map(partial(run, name), seeds) for each in found)
            withheld += counts["withheld"] if name in SOUND else 0
            print(f"| {name} | {len(seeds)} | {' | '.join(str(counts[each]) for each in columns)} |", flush=True)
    print(f"\nThe new checks withheld advice in {withheld} of {worlds * len(SOUND)} sound tests.")
    if withheld > 0.05 * worlds * len(SOUND):
        sys.exit("That misses the target of 5%.")


if __name__ == "__main__":
    main()
