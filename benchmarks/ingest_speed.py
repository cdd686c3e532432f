"""Batches of 500 simulated events over HTTP, beside bare inserts of the same rows at the same durability.

python -m benchmarks.ingest_speed [--batches 400] [--clients 2] [--beside-import EVENTS]

With --beside-import, the batches are sent while a file of so many events is imported. It fails unless every batch is
acknowledged, and stored once.
"""

import argparse
import json
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx2

from benchmarks.measuring import PUSULA, measure
from tests.processes import eventually, serving

SIZE = 500


def simulated(batches: int, seed: int = 0) -> list[list[dict]]:
    chance = random.Random(seed)
    return [
        [
            {
                "event_id": str(uuid.UUID(int=chance.getrandbits(128))),
                "timestamp": f"2025-03-04T10:{n % 60:02}:{place % 60:02}Z",
                "user_id": f"u{chance.randrange(100_000)}",
                "type": "impression" if place % 10 else "click",
                "item_id": f"i{chance.randrange(50_000)}",
                "position": place % 10 + 1,
                "experiment": "simulated",
                "variant": chance.choice(["control", "treatment"]),
            }
            for place in range(SIZE)
        ]
        for n in range(batches)
    ]


def bare(batches: list[list[dict]], path: Path) -> float:
    """No HTTP, no JSON and no checks: one synced transaction for each batch, into a table with a unique key."""
    names, rows = list(batches[0][0]), [[tuple(event.values()) for event in batch] for batch in batches]
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536")
        connection.execute(f"CREATE TABLE events ({', '.join(names)}, UNIQUE (event_id))")
        began = time.perf_counter()
        for batch in rows:
            with connection:
                connection.executemany(f"INSERT OR IGNORE INTO events VALUES ({', '.join('?' * len(names))})", batch)
        return time.perf_counter() - began


def over_http(batches: list[list[dict]], home: Path, clients: int) -> float:
    os.environ["PUSULA_HOME"] = str(home)
    bodies = [json.dumps({"events": batch}).encode() for batch in batches]

    def send(share: list[bytes]) -> None:
        with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
            for body in share:
                connection.request("POST", "/api/v1/events", body, {"Content-Type": "application/json"})
                if (reply := json.load(connection.getresponse())).get("accepted") != SIZE:
                    raise SystemExit(reply)

    with serving("serve", "--no-worker") as (_, address), ThreadPoolExecutor(clients) as pool:
        send(bodies[:1])
        began = time.perf_counter()
        list(pool.map(send, (bodies[1 + start :: clients] for start in range(clients))))
        return time.perf_counter() - began


def beside_import(folder: Path, events: int) -> str:
    """One client sends up to ten batches a second, from the import's start to its end."""
    measure(sys.executable, "-m", "benchmarks.traffic", folder, "--events", events, "--format", "csv")
    os.environ["PUSULA_HOME"] = str(home := folder / "home")
    replies = []
    seconds = []
    with serving("serve", "--no-worker") as (_, address), ThreadPoolExecutor(1) as pool:
        importing = pool.submit(measure, *PUSULA, "import", "events", folder / "events.csv", home=home)
        while wait([importing], timeout=0.1).not_done:
            body = {"events": simulated(1, seed=len(replies))[0]}
            began = time.perf_counter()
            replies.append(httpx2.post(f"{address}/api/v1/events", json=body, timeout=60).raise_for_status().json())
            seconds.append(time.perf_counter() - began)
        eventually(lambda: "pusula_batches_waiting 0.0" in httpx2.get(f"{address}/metrics").text)
    listed = json.loads(measure(*PUSULA, "imports", "list", "--json", home=home).output)
    stored = sum(each["added"] for each in listed if each["files"] == ["HTTP"])
    if stored != SIZE * len(replies):
        raise SystemExit(f"{SIZE * len(replies):,} events were acknowledged, and {stored:,} are stored.")
    waited = sum("waiting" in reply for reply in replies)
    return (
        f"import: {importing.result()}; {len(replies)} batches, of which {waited} waited; "
        f"a reply took {statistics.median(seconds):.2f} s at the median and {max(seconds):.1f} s at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=400)
    parser.add_argument("--clients", type=int, default=2)
    parser.add_argument("--beside-import", type=int, metavar="EVENTS")
    given = parser.parse_args()
    if given.beside_import:
        with tempfile.TemporaryDirectory() as folder:
            print(beside_import(Path(folder), given.beside_import))
        return
    batches = simulated(given.batches + 1)
    with tempfile.TemporaryDirectory() as folder:
        peer, ours = bare(batches[1:], Path(folder) / "bare.db"), over_http(batches, Path(folder), given.clients)
    events = given.batches * SIZE
    print(f"bare: {events / peer:,.0f} events a second; HTTP: {events / ours:,.0f}; {peer / ours:.2f} of the rate")


if __name__ == "__main__":
    main()
