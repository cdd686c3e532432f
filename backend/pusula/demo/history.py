"""Simulated past experiments, for the track record."""

import numpy as np
import pyarrow as pa

_EXPERIMENTS = 60
# How much noise each offline metric adds to the true effect. The shop's lists are short, so early hits tell most.
_NOISE = {"MRR@10": 0.015, "nDCG@10": 0.07, "MAP@10": 0.1, "P@10": 0.15, "R@10": 0.2}
_HALF_WIDTH = 0.02


def past_experiments(rng: np.random.Generator) -> pa.Table:
    rows = []
    for number, effect in enumerate(rng.normal(0.005, 0.05, _EXPERIMENTS), 1):
        measured = round(effect + rng.normal(0, _HALF_WIDTH / 2), 4)
        experiment = {"experiment": f"simulated-{number:02}"}
        interval = {"low": round(measured - _HALF_WIDTH, 4), "high": round(measured + _HALF_WIDTH, 4)}
        rows.append({**experiment, "side": "online", "metric": "ctr", "lift": measured, **interval})
        for metric, noise in _NOISE.items():
            rows.append(
                {**experiment, "side": "offline", "metric": metric, "lift": round(effect + rng.normal(0, noise), 4)}
            )
    return pa.Table.from_pylist(rows)
