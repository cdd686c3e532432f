from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from pytest import approx

from pusula.server.app import create_app
from tests.samples import load_events, run_jobs, spec_file, traffic


def logged(pusula):
    """Only impressions name a surface and a model."""
    log = traffic(users=900).assign(model=lambda rows: np.where(rows.request_id % 3, "old", "new"))
    is_shown = log.type == "impression"
    load_events(pusula, log.assign(surface=log.surface.where(is_shown), model=log.model.where(is_shown)))
    return log.assign(day=log.timestamp.dt.floor("D"))


def test_each_days_figures_equal_pandas(pusula, workspace):
    log, site = logged(pusula), TestClient(create_app(workspace), "http://127.0.0.1")
    assert "no figures yet" in site.get("/product").text
    run_jobs(workspace, "product")
    days = site.get("/api/v1/product").json()["days"]
    assert len(days) == 31 * 9
    for found in days:
        day = pd.Timestamp(found["day"])
        own = log[log.day == day]
        for name in ("surface", "model"):
            own = own[own[name] == found[name]] if found[name] else own
        counts, users = own.type.value_counts(), set(own[own.type == "impression"].user_id)
        back = users & set(log[(log.day > day) & (log.day <= day + pd.Timedelta(days=7))].user_id)
        is_closed = day + pd.Timedelta(days=7) <= log[log.type == "impression"].day.max()
        rates = [counts.get(kind, 0) / counts["impression"] for kind in ("click", "save")]
        expected = [counts["impression"], *rates, len(back) / len(users) if is_closed else None]
        assert [found[name] for name in ("impressions", "ctr", "save_rate", "return_rate")] == approx(expected)
    period = ("--since", days[0]["day"], "--until", days[9]["day"])
    assert days[0]["ctr_ci"] == approx(pusula.json("explore", *period)["rows"][0]["ci"])


def test_the_page_marks_experiments_and_follows_new_events(pusula, workspace):
    log, site = logged(pusula), TestClient(create_app(workspace), "http://127.0.0.1")
    pusula("experiment", "apply", spec_file(surface="home"))
    pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "More clicks")
    run_jobs(workspace, "product")
    page = site.get("/product?by=model").text
    assert f"had {(log.type == 'impression').sum():,} impressions" in page
    assert ("feed started" in page, "decided: ship new" in page) == (True, True)
    assert "feed started" not in site.get("/product?surface=search").text
    pusula("imports", "undo", pusula.json("imports", "list")[0]["id"])
    assert "will bring them up to date" in site.get("/product").text
    run_jobs(workspace, "product")
    assert "No impressions are stored" in site.get("/product").text


def test_the_report_opens_with_the_week_against_the_one_before(pusula):
    log = logged(pusula)
    pusula("report", "--week", "2025-W11")
    text = Path("pusula-2025-W11.md").read_text(encoding="utf-8").replace("\\", "")
    weeks = dict(list(log.groupby(log.timestamp.dt.isocalendar().week)))
    this, last = (weeks[number].type.value_counts() for number in (11, 10))
    assert text.split("\n## ")[1].startswith("The product, against the week before")
    assert f"{this['impression']:,} impressions, {this['impression'] / last['impression'] - 1:+.1%} on" in text
    assert f"**Click-through:** {this['click'] / this['impression']:.2%}" in text
    seen = set(weeks[10].query("type == 'impression'").user_id)
    assert f"came back:** {len(seen & set(weeks[11].user_id)) / len(seen):.2%}" in text
