"""Batches of 500 simulated events over HTTP, beside bare inserts of the same rows at the same durability.

python -m benchmarks.ingest_speed [--batches 400] [--clients 2]
"""

import argparse
import json
import os
import random
import sqlite3
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.processes import serving

SIZE = 500


def simulated(batches: int) -> list[list[dict]]:
    chance = random.Random(0)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=400)
    parser.add_argument("--clients", type=int, default=2)
    given = parser.parse_args()
    batches = simulated(given.batches + 1)
    with tempfile.TemporaryDirectory() as folder:
        peer, ours = bare(batches[1:], Path(folder) / "bare.db"), over_http(batches, Path(folder), given.clients)
    events = given.batches * SIZE
    print(f"bare: {events / peer:,.0f} events a second; HTTP: {events / ours:,.0f}; {peer / ours:.2f} of the rate")


if __name__ == "__main__":
    main()
