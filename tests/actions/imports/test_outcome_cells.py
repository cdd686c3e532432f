"""Outcomes whose rows are not users, or whose cells are not plain numbers."""

import pandas as pd
import pytest
from pytest import approx

from tests.data.readers.saving import WAYS, saved
from tests.samples import copied, row, spec_file, write

IMPORT = ("import", "outcomes", "feed")
DAYS = pd.DataFrame({"variant": list("ababab"), "orders": [90, 101, 92, 99, 91, 104]})
DATES = [f"2026-11-0{day}" for day in (1, 1, 2, 2, 3, 3)]


@pytest.fixture(autouse=True)
def registered(pusula):
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "spend"}))


def means(pusula):
    found = row(pusula.json("analyze", "feed"), "spend")
    return found["control_value"], found["value"]


@pytest.mark.parametrize(
    "table",
    [
        DAYS.assign(**{"Unique Visitors": range(900, 906)}),
        DAYS.assign(date=DATES),
        DAYS.assign(week=[1, 1, 2, 2, 3, 3], sessions=range(900, 906)),
        DAYS.assign(country=["TR", "TR", "DE", "DE", "FR", "FR"]),
        DAYS[:2].assign(sessions=[900, 905]),
        pd.DataFrame({"variant": list("aabb"), "converted": [0, 1, 0, 1], "count": [800, 90, 900, 101]}),
    ],
    ids=lambda table: " ".join(table),
)
def test_rows_that_stand_for_groups_are_refused(pusula, table):
    assert "one row for each user" in pusula.refuses(*IMPORT, write("o.csv", table), "--skip-bad")
    assert pusula.json("imports", "list") == []


@pytest.mark.parametrize(
    "table",
    [
        DAYS.assign(user_id=range(6), date=DATES, users=5),
        DAYS.assign(visitor=list("uvwxyz"), date=DATES),
        pd.concat([DAYS.assign(date=DATES)] * 2),
        DAYS.assign(invited_users=[0, 0, 3, 0, 1, 0]),
    ],
    ids=lambda table: " ".join(table),
)
def test_rows_of_users_are_not_taken_for_totals(pusula, table):
    assert f"Added {len(table)} rows" in pusula(*IMPORT, write("o.csv", table))


def test_a_subtotal_among_the_users_is_refused(pusula):
    users = pd.DataFrame({"user_id": range(12), "variant": list("ab") * 6, "spend": range(1, 13)})
    subtotals = users.groupby("variant", as_index=False).spend.sum().assign(user_id=["Total a", "Total b"])
    assert "the sum of the other rows" in pusula.refuses(*IMPORT, write("o.csv", pd.concat([users, subtotals])))


@pytest.mark.parametrize(("way", "empty"), [*((way, None) for way in WAYS), ("csv", "NULL"), ("csv", "-")])
def test_an_empty_cell_is_zero_or_unknown_and_the_owner_says_which(pusula, way, empty):
    file = saved(pd.DataFrame({"variant": list("aaabbb"), "spend": [4.5, 7.5, empty, 9, empty, empty]}), way)
    refusal = pusula.refuses(*IMPORT, file)
    assert ('3 in "spend"' in refusal, "--blank zero" in refusal, "--blank skip" in refusal) == (True, True, True)
    pusula(*IMPORT, file, "--blank", "zero")
    assert means(pusula) == approx((4, 3))
    pusula(*IMPORT, file, "--blank", "skip")
    assert means(pusula) == approx((6, 9))


def test_a_column_of_several_currencies_is_refused(pusula):
    file = write("o.csv", "user,variant,spend,Currency\n1,a,5,USD\n2,b,900,JPY\n")
    assert "JPY and USD" in pusula.refuses(*IMPORT, file)
    assert "Added 2 rows" in pusula(*IMPORT, file, "--ignore", "Currency")


@pytest.mark.parametrize(
    ("way", "cells"),
    [
        *((way, ["$10.00", "-$4.00", "$1,200.50", "0"]) for way in WAYS),
        ("csv", [" $ 10.00 ", " $ (4.00)", " $ 1,200.50 ", " $ -   "]),
        ("csv", ["USD 10", "(USD 4)", "USD 1200.5", "USD 0"]),
        ("german.csv", ["10,00 €", "-4,00 €", "1.200,50 €", "0,00 €"]),
        ("jsonl", ["₺10", "-₺4", "₺1.200,50", "₺0"]),
        ("csv", ["10,00\u00a0zł", "−4,00\u00a0zł", "1\u202f200,50\u00a0zł", "0 zł"]),
        ("csv", ["CHF 10.00", "CHF-4.00", "CHF 1'200.50", "CHF 0.00"]),
    ],
)
def test_amounts_of_money(pusula, way, cells):
    table = pd.DataFrame({"variant": list("aabb"), "spend": cells, "sku": ["ABC1", "ABC2", "ABC3", "ABC4"]})
    assert "Segments: sku" in pusula(*IMPORT, saved(table, way))
    assert means(pusula) == approx((3, 600.25))


@pytest.mark.parametrize(("cells", "words"), [(["$5", "€5"], "both $ and €"), (["1.200 €", "5 €"], "--decimal")])
def test_amounts_that_cannot_be_added_are_refused(pusula, cells, words):
    file = write("o.csv", pd.DataFrame({"user": [1, 2], "variant": ["a", "b"], "spend": cells}))
    assert words in pusula.refuses(*IMPORT, file, "--skip-bad")


def test_an_events_value_may_be_an_amount_too(pusula, workspace):
    log = pd.DataFrame({"timestamp": "2026-11-02", "user": ["u", "v"], "type": "order", "value": ["£1,200.50", "£4"]})
    pusula("import", "events", saved(log, "jsonl"))
    assert copied(workspace, "SELECT sum(value) FROM events") == [(1204.5,)]
