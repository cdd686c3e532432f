"""Write the tutorial's four files into the current folder. They simulate a test of two models on a feed."""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

USERS = [f"u{number}" for number in range(1, 2001)]
# The most popular item comes first.
ITEMS = [f"i{number}" for number in range(1, 401)]
BEST_SELLERS = ITEMS[:10]
START = datetime(2025, 3, 3, tzinfo=UTC)
DAYS = 14
# People had bought the best-sellers anyway, so they seldom open them when the feed shows them.
CLICK_RATES = {"control": 0.10, "treatment": 0.08}


def write(name, header, rows):
    """An existing file is never replaced, because it may be the reader's own."""
    with Path(name).open("x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def ranked(lists):
    return [(user, item, rank) for user, items in lists.items() for rank, item in enumerate(items, start=1)]


def visit(chance, user, variant, items):
    """The events of one visit to the feed."""
    time = START + timedelta(seconds=chance.randrange(DAYS * 86_400 - 60))
    for position, item in enumerate(items, start=1):
        yield time.isoformat(), user, "impression", item, position, "home", "home-feed", variant
        if chance.random() < CLICK_RATES[variant]:
            yield (time + timedelta(seconds=5)).isoformat(), user, "click", item, "", "", "", ""


def main():
    chance = random.Random(1)
    truth = []
    old = {}
    new = {}
    events = []
    for user in USERS:
        old[user] = chance.sample(ITEMS[10:], 10)
        new[user] = chance.sample(BEST_SELLERS, 10)
        liked = {chance.choice(BEST_SELLERS), chance.choice(ITEMS[10:])}
        if chance.random() < 0.7:
            liked.add(chance.choice(old[user]))
        truth += [(user, item) for item in sorted(liked)]
        variant = chance.choice(list(CLICK_RATES))
        shown = old[user] if variant == "control" else new[user]
        for _ in range(chance.randint(1, 3)):
            events += visit(chance, user, variant, shown)
    write("truth.csv", ["user_id", "item_id"], truth)
    write("old.csv", ["user_id", "item_id", "rank"], ranked(old))
    write("new.csv", ["user_id", "item_id", "rank"], ranked(new))
    columns = ["timestamp", "user_id", "type", "item_id", "position", "surface", "experiment", "variant"]
    write("events.csv", columns, sorted(events, key=lambda event: event[0]))
    print("Wrote truth.csv, old.csv, new.csv and events.csv. The data is simulated.")


if __name__ == "__main__":
    try:
        main()
    except FileExistsError as error:
        raise SystemExit(f"{error.filename} is already here. Run this in an empty folder.") from None
