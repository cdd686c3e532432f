"""One small installation whose numbers can be worked out by hand. The tests only read it."""

import os
from datetime import timedelta

import pandas as pd
import pytest

from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula_jobs import cli
from tests.samples import OFFLINE, START, TRUTH, event, load_events, spec_file, write
from tests.server.dashboard.pages.reading import Site


def run(first):
    """Of 200 queries, so many have their hit first and the rest third. 50, 125 and 170 give MRR 0.5, 0.75 and 0.9."""
    lists = [["hit", "x", "y"] if query < first else ["x", "y", "hit"] for query in range(200)]
    rows = [(f"u{query}", item, rank) for query, items in enumerate(lists) for rank, item in enumerate(items, 1)]
    return pd.DataFrame(rows, columns=["query_id", "item_id", "rank"])


def visits(key, surface, variant, clickers, teams=(None, None)):
    """100 users on each of four days see two items. `clickers` says how many of each 100 click an item."""
    for day in range(4):
        for n in range(100):
            user, at = f"{key}-{variant}{day}-{n}", {"days": day, "hours": 9}
            for position, team in enumerate(teams[:: -1 if n % 2 else 1], 1):
                item = team or f"i{position}"
                shown = {"position": position, "surface": surface, "experiment": key, "team": team}
                yield event(user, "impression", item_id=item, **at, **shown) | {"variant": variant}
                if n < clickers.get(item, 0):
                    yield event(user, "click", item_id=item, seconds=5, **at)


def history():
    """Ten past tests, of which the first four lost online. MRR was wrong only about the first."""
    rows = []
    for n in range(10):
        lift = (0.05 + n / 100) * (-1 if n < 4 else 1)
        rows.append((f"past{n}", "online", "ctr", lift, lift - 0.02, lift + 0.02))
        rows.append((f"past{n}", "offline", "MRR", 2 * lift if n else 0.1, None, None))
    return pd.DataFrame(rows, columns=["experiment", "side", "metric", "lift", "low", "high"])


def fill(pusula):
    pusula("import", "truth", "march", write("truth.csv", TRUTH.assign(timestamp=START - timedelta(days=30))))
    for model, first, until in (("old", 50, "2025-01-01"), ("new", 125, "2025-01-01"), ("leaky", 170, "2025-02-20")):
        pusula("import", "run", model, write(f"{model}.csv", run(first)), "--truth", "march", "--trained-until", until)
    for key, model, design in (("lost", "leaky", "ab"), ("won", "new", "ab"), ("mixed", "new", "interleaving")):
        variants = [{"name": "a", "model": "old"}, {"name": "b", "model": model}]
        fields = {"variants": variants, "offline": OFFLINE, "design": design, "owner": "ada" if key == "won" else "bo"}
        pusula("experiment", "apply", spec_file(key=key, end="2025-03-07", **fields))
    pusula("experiment", "apply", spec_file(key="draft", start=None, end=None))
    # So ctr is 20% with old, 10% with leaky and 30% with new.
    events = [
        *visits("lost", "home", "a", {"i1": 40}),
        *visits("lost", "home", "b", {"i1": 20}),
        *visits("won", "search", "a", {"i1": 40}),
        *visits("won", "search", "b", {"i1": 60}),
        *visits("mixed", "related", None, {"a": 10, "b": 30}, teams=("a", "b")),
    ]
    load_events(pusula, pd.DataFrame(events).convert_dtypes())
    pusula("import", "history", write("history.csv", history()))
    pusula("analyze", "won")
    pusula("experiment", "decide", "won", "--ship", "b", "--reason", "More clicks.")
    pusula("worker", "--once")
    pusula("report", "--week", "2025-W10")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    def pusula(*arguments):
        assert cli.run([str(each) for each in arguments]) == 0, arguments

    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PUSULA_")]:
            patch.delenv(name)
        patch.setenv("PUSULA_HOME", str(folder / "home"))
        patch.chdir(folder)
        fill(pusula)
        settings = load_settings()
    with Workspace(settings) as workspace:
        yield Site(workspace)


@pytest.fixture
def own_site(workspace):
    """Empty, for a test that changes something."""
    return Site(workspace)
