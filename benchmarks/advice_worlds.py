"""Simulated A/B tests in which the plain comparison gives advice that a team would regret, and sound ones like them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-03")
DAYS = 21
# A treatment's factor on the chance of a click, from the day of the test and the user's days since they entered.
Effect = Callable[[np.ndarray, np.ndarray], np.ndarray | float]


def shop(
    seed: int,
    effect: Effect = lambda day, age: 1.0,
    *,
    users: int = 3000,
    empty: tuple[float, float] = (0.05, 0.05),
    spending: float = 1.0,
    wholesalers: int = 0,
    buying: float = 1.0,
) -> pd.DataFrame:
    """Skewed users search, click and order. A search that returns nothing would have been a hard one.

    `empty` is each variant's share of such searches, and `spending` the spread of ln(order value).
    """
    rng = np.random.default_rng(seed)
    arm = rng.integers(2, size=users)
    user = np.repeat(np.arange(users), 1 + rng.poisson(3 * rng.lognormal(0, 0.8, users)))
    seconds = rng.integers(DAYS * 86_400 - 100, size=len(user))
    day, hardness = seconds // 86_400, rng.random(len(user))
    age = day - pd.Series(day).groupby(user).transform("min").to_numpy()
    is_treated = arm[user] == 1
    chance = 0.3 * (1 - hardness) * rng.gamma(4, 0.25, users)[user] * np.where(is_treated, effect(day, age), 1)
    searches = pd.DataFrame(
        {
            "timestamp": START + pd.to_timedelta(seconds, "s"),
            "user_id": "u" + pd.Series(user).astype(str),
            "type": "response",
            "request_id": np.arange(len(user)),
            "surface": "search",
            "experiment": "feed",
            "variant": np.where(is_treated, "b", "a"),
            "model": np.where(is_treated, "new@" + pd.Series(day + 1).astype(str), "old"),
            "chance": chance,
        }
    )
    answered = searches[hardness < 1 - np.array(empty)[arm[user]]]
    shown = answered.merge(pd.DataFrame({"position": [1, 2, 3]}), how="cross").assign(type="impression")
    shown["item_id"] = (shown.request_id * 3 + shown.position) % 200
    clicks = shown[rng.random(len(shown)) < shown.chance].assign(type="click")
    clicks["timestamp"] += pd.Timedelta(seconds=7)
    buys = rng.random(len(searches)) < 0.06 * np.where(is_treated, buying, 1)
    orders = searches.loc[buys, ["timestamp", "user_id"]].assign(type="order")
    orders["value"] = rng.lognormal(3.5, spending, len(orders)).round(2)
    large = orders.drop_duplicates("user_id").index[:wholesalers]
    orders.loc[large, "value"] = rng.lognormal(3.5 + np.log(200), 0.3, len(large)).round(2)
    orders["timestamp"] += pd.Timedelta(seconds=60)
    return pd.concat([searches, shown, clicks, orders], ignore_index=True).drop(columns="chance").convert_dtypes()


def breaks(on: int, before: float = 1.35, after: float = 0.8) -> Effect:
    return lambda day, age: np.where(day < on, before, after)


def fades(day: np.ndarray, age: np.ndarray) -> np.ndarray:
    return 1 + 0.6 * np.exp(-age / 2)
