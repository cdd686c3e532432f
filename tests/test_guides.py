"""Each guide's commands, on simulated events that have the columns which it asks for."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.manual import SURFACE_GUIDES, blocks, commands
from tests.samples import START, TRUTH, ranked, traffic, write


def events_for(definition, columns):
    log = traffic(users=900, rates=(0.2, 0.3)).replace({"variant": {"a": "control", "b": "treatment"}})
    log["timestamp"] += pd.Timestamp(definition["start"]) - START
    is_own = log.surface == "home"
    log["surface"] = np.where(is_own, definition["surface"], "elsewhere")
    log["experiment"] = np.where(is_own & log.variant.notna(), definition["key"], None)
    log["query_id"] = "q" + (log.request_id % 30).astype(str)
    log["platform"] = np.where(log.user_id < "u4", "ios", "web")
    log["dwell_ms"] = (log.index % 40 * 500).where(log.type == "click")
    log.loc[log.type == "save", "type"] = "order"
    responses = log[(log.type == "impression") & (log.position == 1)].assign(type="response", item_id=None)
    log = pd.concat([log, responses.assign(latency_ms=50 + responses.index % 101)])
    log.loc[log.type != "impression", ["position", "surface", "experiment", "variant"]] = None
    return log[columns]


@pytest.mark.parametrize("page", SURFACE_GUIDES)
def test_a_guide_leads_to_a_verdict_with_every_metric_measured(page, pusula):
    (text,), (sample,) = blocks(page, "yaml"), blocks(page, "csv")
    definition = yaml.safe_load(text)
    write(f"{definition['key']}.yaml", text)
    write("events.csv", events_for(definition, list(pd.read_csv(io.StringIO(sample)))))
    prefix = "u" if definition["offline"]["query"] == "user" else "q"
    for name, table in (("truth", TRUTH), ("old", ranked(1, 0.2)), ("new", ranked(2, 0.9))):
        write(f"{name}.csv", table.assign(query_id=table.query_id.str.replace("u", prefix)))
    write("traffic.csv", pd.DataFrame({"query_id": [f"q{n}" for n in range(200)], "weight": range(200, 0, -1)}))
    for line in commands(page):
        assert "has no value" not in pusula(*shlex.split(line)[1:])
    analysis = pusula.json("analyze", definition["key"])
    assert analysis["verdict"]["state"] == "agree"
    assert all(row["lift_ci"] for row in analysis["online"] if row["metric"] != "empty_rate")
    pusula("import", "events", write("sample.csv", sample))
