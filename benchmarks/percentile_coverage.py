"""How often a percentile's 95% intervals hold the truth, through the engine's own queries. The users are simulated.

python -m benchmarks.percentile_coverage [--replicates 4000]

An event's latency is log-normal, and half of its variance belongs to its user. Users' activity is log-normal too.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import stats

from pusula.data.engine.sums.percentiles import QuantileRequest, percentiles
from pusula.data.sources.sql import open_session, sent
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms

_SPREAD, _LIFT, _USERS_AT_ONCE = 0.5, 0.1, 400_000


def coverage(share: float, users: int, replicates: int, seed: int = 0) -> tuple[float, float]:
    """For one arm's value, and for the lift between two arms of so many `users`."""
    rng, held = np.random.default_rng(seed), []
    truth = np.exp(5 + stats.norm.ppf(share) * _SPREAD * 2**0.5)
    while (batch := min(replicates - len(held), max(_USERS_AT_ONCE // users, 1))) > 0:
        number = np.arange(batch * 2 * users)
        arm, whose = number // users % 2, np.repeat(number, 1 + rng.poisson(4 * rng.lognormal(0, 1, len(number))))
        latency = (rng.lognormal(5, _SPREAD, len(number)) * (1 + _LIFT * arm))[whose] * rng.lognormal(
            0, _SPREAD, len(whose)
        )
        amounts = pa.table({"number": whose, "amount": latency, "events": np.ones(len(whose), np.int32)})
        everyone = pa.table({"number": number, "part": number // (2 * users), "arm": arm, "phase": 0 * arm})
        with tempfile.TemporaryDirectory() as scratch, open_session(Path(scratch), 2048) as session:
            found = percentiles(
                session, QuantileRequest(sent(session, "amounts", amounts), share), sent(session, "users", everyone)
            )
        for part in range(batch):
            control, treatment = found[part, 0, 0], found[part, 1, 0]
            lift = compare_arms(control.as_moments(), treatment.as_moments(), Procedure(), cuped=False)
            # Where one user has much of an arm's tail, the lift's interval has no bounds.
            low, high = lift.lift_ci or (-np.inf, np.inf)
            held.append((control.interval[0] <= truth <= control.interval[1], low <= _LIFT <= high))
    return tuple(np.mean(held, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    replicates, missed = parser.parse_args().replicates, False
    print("| percentile | users in each arm | value | lift |\n|:--|--:|--:|--:|")
    for seed, (share, users) in enumerate([(0.5, 500), (0.9, 500), (0.9, 2000), (0.99, 2000)]):
        rates = coverage(share, users, replicates, seed)
        print(f"| {100 * share:g} | {users:,} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)
        missed |= any(abs(rate - 0.95) > 3 * (0.95 * 0.05 / replicates) ** 0.5 for rate in rates)
    if missed:
        raise SystemExit("A rate is over three Monte Carlo standard errors from 95%.")


if __name__ == "__main__":
    main()
