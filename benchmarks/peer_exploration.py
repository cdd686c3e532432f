"""The peer: click-through on iOS by country, with intervals by user, by pandas from Parquet.

Only impressions have a device and a country, so a click takes them from its request. Text is read as categories.
"""

import json
import sys

import pandas as pd

shown = pd.read_parquet(
    sys.argv[1],
    columns=["user_id", "request_id", "country"],
    filters=[("type", "==", "impression"), ("device", "==", "ios")],
    read_dictionary=["country"],
)
clicks = pd.read_parquet(sys.argv[1], columns=["request_id"], filters=[("type", "==", "click")])
lists = shown.groupby("request_id", sort=False).agg(
    user_id=("user_id", "first"), country=("country", "first"), shown=("country", "size")
)
lists["clicks"] = clicks["request_id"].value_counts(sort=False).reindex(lists.index, fill_value=0)
users = lists.groupby(["country", "user_id"], observed=True, sort=False)[["shown", "clicks"]].sum()

rows = []
for country, own in users.groupby("country", observed=True):
    ctr = own["clicks"].sum() / own["shown"].sum()
    error = (own["clicks"] - ctr * own["shown"]).sem() / own["shown"].mean()
    rows.append({"group": country, "value": ctr, "ci": [ctr - 1.96 * error, ctr + 1.96 * error]})
print(json.dumps({"rows": rows}))
