"""A small search with made-up grades. The old run's lists are labelled, and the new run's are better."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

QUERIES = [f"{number:03d}" for number in range(30)]
_SHIFTS = {"old": 0, "new": 7}
_RNG = np.random.default_rng(1)
GRADES = {
    (query, f"d{query}-{place}"): int(_RNG.binomial(3, 0.3 if place < 10 else 0.7))
    for query in QUERIES
    for place in range(17)
}


def listed(run):
    return [(query, f"d{query}-{rank + _SHIFTS[run]}", rank + 1) for query in QUERIES for rank in range(10)]


def write(name, rows, *columns):
    pd.DataFrame(rows, columns=list(columns)).to_csv(name, index=False)
    return name


def load_search(pusula, query="query_id"):
    graded = [(q, item, GRADES[q, item]) for q, item, _ in listed("old")]
    pusula("import", "truth", "search", write("truth.csv", graded, query, "item_id", "grade"))
    for run in _SHIFTS:
        pusula("import", "run", run, write(f"{run}.csv", listed(run), query, "item_id", "rank"), "--truth", "search")
    pusula("import", "items", write("items.csv", [(item, f"About {item}") for _, item in GRADES], "item_id", "text"))


def read_sheet(name="sheet.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def drawn(pusula, count, *options):
    """The rows of a new sheet, with the right grades."""
    pusula("judge", "draw", "search", "old", "new", "--count", count, "--out", "sheet.csv", *options)
    return [row | {"grade": GRADES[row["query_id"], row["item_id"]]} for row in read_sheet()]


def label(pusula, rows, *options):
    pd.DataFrame(rows).to_csv("filled.csv", index=False)
    return pusula("import", "labels", "search", "filled.csv", *options)


def rows_of(grades):
    return [{"query_id": query, "item_id": item, "grade": grade} for (query, item), grade in grades.items()]


def result(pusula, *options):
    return pusula.json("judge", "result", "search", "old", "new", *options)


def comparison(pusula, *options):
    return result(pusula, *options)["comparisons"][0]
