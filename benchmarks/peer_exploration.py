"""The peers: click-through on iOS by country, with intervals by user, by pandas from Parquet.

Only impressions have a device and a country. `rule` ties each click to its impression as Pusula does. `shortcut` relies
on every click here naming its request, and reads only the rows and columns that it then needs.
"""

import json
import sys

import pandas as pd


def by_rule(path: str) -> pd.DataFrame:
    keys, described = ["user_id", "item_id", "request_id"], ["device", "country"]
    events = pd.read_parquet(
        path, columns=["timestamp", "type", *keys, *described], read_dictionary=["type", *described]
    )
    events[keys] = events[keys].apply(lambda column: pd.factorize(column)[0])
    shown, clicks = events[events["type"] == "impression"], events.loc[events["type"] == "click", ["timestamp", *keys]]
    tied = pd.merge_asof(clicks, shown, on="timestamp", by=keys, tolerance=pd.Timedelta(hours=24))
    counts = (
        each[each["device"] == "ios"].groupby(["country", "user_id"], observed=True).size() for each in (shown, tied)
    )
    return pd.concat(counts, axis=1, keys=["shown", "clicks"]).fillna(0)


def by_shortcut(path: str) -> pd.DataFrame:
    on_ios = [("type", "==", "impression"), ("device", "==", "ios")]
    shown = pd.read_parquet(
        path, columns=["user_id", "request_id", "country"], filters=on_ios, read_dictionary=["country"]
    )
    clicks = pd.read_parquet(path, columns=["request_id"], filters=[("type", "==", "click")])
    lists = shown.groupby("request_id", sort=False).agg(
        user_id=("user_id", "first"), country=("country", "first"), shown=("country", "size")
    )
    lists["clicks"] = clicks["request_id"].value_counts(sort=False).reindex(lists.index, fill_value=0)
    return lists.groupby(["country", "user_id"], observed=True, sort=False)[["shown", "clicks"]].sum()


users, rows = {"rule": by_rule, "shortcut": by_shortcut}[sys.argv[2]](sys.argv[1]), []
for country, own in users.groupby("country", observed=True):
    ctr = own["clicks"].sum() / own["shown"].sum()
    error = (own["clicks"] - ctr * own["shown"]).sem() / own["shown"].mean()
    rows.append({"group": country, "value": ctr, "ci": [ctr - 1.96 * error, ctr + 1.96 * error]})
print(json.dumps({"rows": rows}))
