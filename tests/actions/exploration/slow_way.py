"""Random messy logs, and explorations of them worked out event by event in pandas."""

import numpy as np
import pandas as pd

from tests.samples import START

METRICS = {
    "ctr": ("ratio", "click", "impression"),
    "dwell_ms(click)/click": ("ratio", "dwell_ms", "click"),
    "clicks_per_user": ("mean", "click"),
    "value(order)/user": ("mean", "value"),
    "p90:dwell_ms(click)": ("percentile", "dwell_ms"),
}
DAY = pd.Timedelta(days=1)


def messy_log(seed, users=120):
    """Users change platform. A click names its item or its request, and only some have a platform of their own."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        variant, home = "ab"[rng.integers(2)], rng.choice(["ios", "web", "android"])
        for visit, second in enumerate(
            sorted(rng.choice(np.arange(-4 * 86_400, 12 * 86_400, 900), rng.integers(1, 6), False))
        ):
            time, surface = START + pd.Timedelta(seconds=int(second)), rng.choice(["home", "search"])
            platform = home if rng.random() < 0.8 else rng.choice(["ios", "web"])
            named = {"experiment": "feed", "variant": variant} if second >= 0 and surface == "home" else {}
            own = {"user_id": f"u{user}", "request_id": f"r{user}-{visit}"}
            for position in (1, 2, 3):
                item = {"item_id": f"i{rng.integers(4) * 3 + position}"}
                kind = {"category": rng.choice(["toys", "books"]), "platform": platform, "surface": surface}
                rows.append({"timestamp": time, "type": "impression", "position": position} | own | item | kind | named)
                if rng.random() < 0.4:
                    click = {"timestamp": time + pd.Timedelta(seconds=position), "type": "click", "user_id": f"u{user}"}
                    click |= {"dwell_ms": rng.integers(3000)} if rng.random() < 0.9 else {}
                    click |= {"platform": "watch"} if rng.random() < 0.05 else {}
                    rows.append(
                        click | [item, own, item | own, {"item_id": "unseen"}][rng.choice(4, p=[0.4, 0.2, 0.3, 0.1])]
                    )
            if rng.random() < 0.3:
                order = {"type": "order", "user_id": f"u{user}", "value": round(rng.lognormal(3, 1), 2)}
                rows.append({"timestamp": time + pd.Timedelta(seconds=99)} | order)
    log = pd.DataFrame(rows).astype({"position": "Int64", "dwell_ms": "Int64"})
    plans = pd.DataFrame(
        {"user_id": [f"u{n}" for n in range(users)], "plan": rng.choice(["free", "paid", None], users)}
    )
    return log, plans.dropna()


def attributed(log, plans):
    log, shown = log.copy(), log[log.type == "impression"]
    for place, click in log[log.type == "click"].iterrows():
        before = shown[
            (shown.user_id == click.user_id) & shown.timestamp.between(click.timestamp - DAY, click.timestamp)
        ]
        for name in ("item_id", "request_id"):
            before = before if pd.isna(click[name]) else before[before[name] == click[name]]
        latest = before[before.timestamp == before.timestamp.max()]
        for name in ("surface", "position", "platform", "category"):
            if pd.isna(click[name]) and latest[name].nunique() == 1:
                log.loc[place, name] = latest[name].iloc[0]
    return log.merge(plans, how="left")


def explored(log, metric, *, key, where, by, since, until):
    """{(group, variant): (value, its standard error)}. `where` maps a property to a test of its column."""
    kind, *parts = METRICS[metric]
    log = log[log.timestamp < (until or START + 14 * DAY)]
    entering = log[log.variant.notna()] if key else log[log.timestamp >= (since or START - 99 * DAY)]
    first = entering[entering.timestamp == entering.groupby("user_id").timestamp.transform("min")]
    users = first.groupby("user_id")[["timestamp", "variant", "platform", "plan"]].first()
    users["variant"] = users.variant if key else "everyone"
    log = log[log.timestamp >= log.user_id.map(users.timestamp) - pd.Timedelta(seconds=60 if key else 0)]
    log = log[log.timestamp >= (since or START - 99 * DAY)]
    if key and parts[-1] == "impression" and "surface" not in (by, *where):
        log = log[log.surface.isna() | (log.surface == "home")]
    of_users = ["plan", "platform"] if kind == "mean" else ["plan"]
    for name, test in where.items():
        if name in of_users:
            users = users[test(users[name]).fillna(False)]
        else:
            log = log[test(log[name]).fillna(False) | ((name == "dwell_ms") & (log.type == "impression"))]
    log, found = log[log.user_id.isin(users.index)], {}

    def labels(rows):
        return rows[by].astype("string").fillna("(unknown)") if by else pd.Series("", rows.index)

    for group in labels(users if by in of_users else log).unique():
        own = users[labels(users) == group] if by in of_users else users
        events = log if by in of_users else log[labels(log) == group]
        for variant, members in own.groupby("variant"):
            found[group or None, variant if key else None] = _measure(kind, parts, events, members.index)
    return {cell: each for cell, each in found.items() if each}


def _measure(kind, parts, events, users):
    events = events[events.user_id.isin(users)]
    if kind == "percentile":
        return (events.dwell_ms.astype(float).quantile(0.9), None) if events.dwell_ms.notna().any() else None
    if list(parts) == ["dwell_ms", "click"]:
        events = events[events.dwell_ms.notna()]
    amounts = [events[name].fillna(0) if name in events else events.type == name for name in parts]
    y, *rest = (each.astype(float).groupby(events.user_id).sum().reindex(users, fill_value=0) for each in amounts)
    if kind == "mean":
        return y.mean(), y.sem()
    return (y.sum() / rest[0].sum(), None) if rest[0].sum() else None
