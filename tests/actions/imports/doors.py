"""The same records, through each way in."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pandas as pd
from fastapi.testclient import TestClient

from pusula.actions.imports.loading import storing
from pusula.data.readers import placeholders
from pusula.data.sources.source import EVERY_PART, LATEST
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from tests import samples
from tests.samples import write

STORING = ["csv", "jsonl", "parquet", "http", "segment", "sql"]
_IN_A_BATCH = 70


def send(door, pusula, monkeypatch, records, first_position=1):
    records = json.loads(json.dumps(records, default=str))
    flat = pd.DataFrame([{k: json.dumps(v) if k == "items" else v for k, v in each.items()} for each in records])
    first = ("--first-position", first_position)
    monkeypatch.setenv("PUSULA_FIRST_POSITION", str(first_position))
    if door == "csv":
        return pusula("import", "events", write("e.csv", flat), *first)
    if door == "jsonl":
        return pusula("import", "events", write("e.jsonl", "\n".join(map(json.dumps, records))), *first)
    if door == "parquet":
        pd.DataFrame(records).to_parquet("e.parquet")
        return pusula("import", "events", "e.parquet", *first)
    if door == "sql":
        with closing(sqlite3.connect("theirs.db")) as theirs:
            flat.to_sql("log", theirs, if_exists="replace", index=False)
        query = ("--query", "SELECT * FROM log", "--cursor", "timestamp")
        pusula("source", "add", "shop", "sqlite:///theirs.db", *query, "--replace", *first)
        return pusula("source", "sync", "shop", "--from-start")
    if door == "lake":
        Path("lake").mkdir(exist_ok=True)
        table = pd.DataFrame(records)
        table["timestamp"] = pd.to_datetime(table.timestamp, format="ISO8601", utc=True)
        table.to_parquet(f"lake/{len(list(Path('lake').iterdir()))}.parquet")
        return monkeypatch.setenv("PUSULA_LAKE", "lake")
    batches = [records[start : start + _IN_A_BATCH] for start in range(0, len(records), _IN_A_BATCH)]
    if door == "http":
        return [post("/api/v1/events", {"events": each}).raise_for_status().json() for each in batches]
    return [post("/v1/batch", {"batch": list(map(_message, each))}).raise_for_status().json() for each in batches]


def post(route, body):
    with Workspace(load_settings()) as workspace:
        return TestClient(create_app(workspace), "http://localhost").post(route, json=body)


def _message(record):
    names = {"user_id": "userId", "anonymous_id": "anonymousId", "event_id": "messageId", "timestamp": "timestamp"}
    own = {theirs: record[ours] for ours, theirs in names.items() if ours in record}
    properties = {name: value for name, value in record.items() if name not in (*names, "type")}
    return {"type": "track", "event": record["type"], "properties": properties, **own}


def store_as_0_2_0(pusula, monkeypatch, records):
    """That release took any word for a user, and kept no anonymous id."""
    with monkeypatch.context() as old:
        old.setattr(placeholders, "PLACEHOLDERS", ())
        old.setattr(storing, "RULES", 2)
        send("jsonl", pusula, old, [{k: v for k, v in each.items() if k != "anonymous_id"} for each in records])


def logged_users():
    """Events by the id that the source gives them. It makes no summaries, which are slow on Spark."""

    def count(session):
        with workspace.snapshot(session) as snapshot:
            parts = (f"SELECT user_id FROM {snapshot.source.events(part, 0, LATEST)}" for part in EVERY_PART)
            return Counter(user for (user,) in session.sql(" UNION ALL ".join(parts)).fetchall())

    with Workspace(load_settings()) as workspace:
        return workspace.reading(count)


def read(query):
    with Workspace(load_settings()) as workspace:
        return samples.copied(workspace, query)
