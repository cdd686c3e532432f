"""The peer: three headline metrics of the simulated experiment, by pandas and tea-tasting, from Parquet.

It reads six columns, text as categories, and does the rest on integer codes with no join and no copy of the table.
Every click names its surface, so it ties no click to an impression.
"""

import json
import sys

import numpy as np
import pandas as pd
import tea_tasting as tt

KEY, START, END = sys.argv[2], *(pd.Timestamp(time).as_unit("us").value // 1000 for time in sys.argv[3:5])
DAY, ALLOWANCE = 86_400_000_000, 60_000_000

events = pd.read_parquet(
    sys.argv[1],
    columns=["timestamp", "user_id", "type", "surface", "experiment", "variant"],
    read_dictionary=["type", "surface", "experiment", "variant"],
)
user, ids = pd.factorize(events.pop("user_id"))
time = events.pop("timestamp").array.asi8
kind = {name: (events["type"] == name).to_numpy() for name in ("exposure", "impression", "click", "save")}

enrols = (kind["exposure"] | kind["impression"]) & (events["experiment"] == KEY).to_numpy()
enrols &= events["variant"].notna().to_numpy() & (time >= START) & (time < END)
sightings = pd.DataFrame({"time": time[enrols], "arm": events["variant"].cat.codes.to_numpy()[enrols]})
users = sightings.groupby(user[enrols], sort=False).agg(t0=("time", "min"), arm=("arm", "min"), last=("arm", "max"))
users = users[users["arm"] == users["last"]]
users["variant"] = events["variant"].cat.categories[users["arm"]]

t0 = np.full(len(ids), END + 30 * DAY)
t0[users.index] = users["t0"]
age = time - t0[user]
during = (age >= -ALLOWANCE) & (time < END)
before = (age < -ALLOWANCE) & (age >= -ALLOWANCE - 14 * DAY)


def count(rows: np.ndarray) -> np.ndarray:
    return np.bincount(user[rows], minlength=len(ids))[users.index]


on_home = (events.pop("surface") == "home").to_numpy()
kind["impression"], kind["click"] = kind["impression"] & on_home, kind["click"] & on_home
for name in ("impression", "click", "save"):
    users[name], users[f"{name}_before"] = count(kind[name] & during), count(kind[name] & before)
users["returned"] = (count(during & ~kind["exposure"] & (age >= DAY) & (age < 7 * DAY)) > 0).astype(int)
closed = users[users["t0"] + 7 * DAY <= time.max(where=during, initial=START)]

results = {
    **tt.Experiment(
        ctr=tt.RatioOfMeans("click", "impression", "click_before", "impression_before"),
        saves_per_user=tt.Mean("save", "save_before"),
    ).analyze(users, control="control"),
    **tt.Experiment(return_7d=tt.Mean("returned")).analyze(closed, control="control"),
}
print(json.dumps({"online": [{"metric": m, "diff": r.effect_size, "p": r.pvalue} for m, r in results.items()]}))
