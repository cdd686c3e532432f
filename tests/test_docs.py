import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path

import pandas as pd
import pytest

from docs.write_reference import reference
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec, Offline, Online, Variant
from tests.manual import PAGES, ROOT, SURFACE_GUIDES, TUTORIAL, blocks, commands, text_of
from tests.processes import serving
from tests.samples import START, TRUTH, ranked, traffic, write

RUN_A_TEST = "docs/guides/run-a-test.md"
CONNECT = "docs/guides/connect-a-product.md"
EXPERIMENT_FILE = "docs/reference/experiment-file.md"
# These have tests of their own.
STARTING_EMPTY = (TUTORIAL, *SURFACE_GUIDES)
# What the other pages take to be stored already.
STORED = (
    "import truth october truth.csv",
    "import run item-knn old.csv --truth october",
    "import run two-tower new.csv --truth october",
    "import events events.csv",
    "experiment apply home-feed.yaml",
    "experiment apply gate.yaml",
)


def has_examples(page):
    return page not in STARTING_EMPTY and bool(commands(page) or blocks(page, "python"))


def write_examples():
    """The files that the manual speaks of."""
    log = traffic(users=500, rates=(0.3, 0.2), days=(-16, 28))
    log = log.replace({"experiment": {"feed": "home-feed"}, "variant": {"a": "control", "b": "treatment"}})
    log["timestamp"] += pd.Timestamp("2026-11-02") - START
    log["platform"] = (log.user_id < "u3").map({True: "ios", False: "web"})
    theirs = log.rename(columns={"user_id": "visitor"}).replace({"type": {"impression": "shown", "click": "opened"}})
    write("events.csv", log)
    write("interactions.csv", log[log.type == "click"][["user_id", "item_id", "timestamp"]])
    theirs.to_csv("log.csv.gz", index=False)
    with closing(sqlite3.connect("shop.db")) as shop:
        theirs.to_sql("log", shop, index=False)
    write("ratings.dat", "1::10::5::978000000\n2::23::4::978000100\n")
    write("top.txt", "1 10 11\n2 20 23\n")
    Path("lake").mkdir()
    theirs.to_parquet("lake/events.parquet")
    for name, table in (("truth", TRUTH), ("old", ranked(1, 0.3)), ("new", ranked(2, 0.6))):
        pd.read_csv(write(f"{name}.csv", table)).to_parquet(f"{name}.parquet")
    write("queries.csv", "query_id,text\nu1,red shoes\n")
    write("items.csv", "item_id,title\nx,Hat\n")
    write("model-labels.csv", "query_id,item_id,grade\nu1,x,1\n")
    write("qrels.txt", "1 0 a 2\n2 0 b 3\n")
    write("a.run", "1 Q0 a 1 2.5 a\n")
    write("b.run", "2 Q0 b 1 2.5 b\n")
    write("results.csv", "version,clicks,impressions\n" + "a,1,9\nb,2,9\na,0,9\nb,1,9\n")
    write("gate.yaml", "key: gate-test\nvariants: [{name: a}, {name: b}]\n")
    write(
        "ubi.jsonl", '{"query_id": "s", "client_id": "c", "timestamp": "2026-11-03", "query_response_hit_ids": [1]}\n'
    )
    write("password.txt", "a long enough password\n")
    write("home-feed.yaml", blocks(RUN_A_TEST, "yaml")[0])


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)])
def test_a_pages_commands_run(page, pusula, monkeypatch, request):
    write_examples()
    ours = {}
    for line in STORED:
        pusula(*line.split())
    if page in (RUN_A_TEST, CONNECT):
        write("home-feed.yaml", re.sub("(?m)^end: .*", "", Path("home-feed.yaml").read_text()))
        pusula("experiment", "apply", "home-feed.yaml", "--amend", "It runs on.")
    if page == "docs/guides/share-it.md":
        ours["postgresql://pusula:PASSWORD@localhost/pusula"] = request.getfixturevalue("postgres").new_database()
    with serving("serve", "--no-worker") if page == CONNECT else nullcontext((None, "")) as (_, address):
        ours["localhost:8000"] = address.removeprefix("http://")

        def here(text):
            return re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], text)

        for line in map(here, commands(page)):
            program, *words = shlex.split(line, comments=True)
            if program == "export":
                monkeypatch.setenv(*words[0].split("=", 1))
            elif program == "pusula" and "<" not in words:
                pusula(*words)
            else:
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
        for example in blocks(page, "python"):
            exec(here(example), {})
    if page == CONNECT:
        assert [
            each["added"] for each in pusula.json("imports", "list") if each["options"].get("source") == "segment"
        ] == [4]


def test_the_readmes_links_lead_somewhere():
    """`make docs` checks the links of the other pages."""
    targets = re.findall(r"\]\(([^)]*)\)", text_of("README.md"))
    assert TUTORIAL in targets
    assert [target for target in targets if not (ROOT / target).is_file()] == []


def test_the_tutorial_and_the_guides_stay_short():
    pages = [page for page in PAGES if page == TUTORIAL or page.startswith("docs/guides/")]
    assert sum(len(text_of(page).split()) for page in pages) < 12_000


def test_the_reference_is_current():
    stale = [path.name for path, text in reference().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run: python docs/write_reference.py"


def test_the_yaml_examples_apply(pusula):
    (experiment,) = blocks(RUN_A_TEST, "yaml")
    (metrics,) = blocks(EXPERIMENT_FILE, "yaml")
    (exclude,) = blocks("docs/guides/fix-an-invalid-test.md", "yaml")
    (interleaving,) = blocks("docs/guides/interleave.md", "yaml")
    assert "registered" in pusula("experiment", "apply", write("e.yaml", experiment + metrics + exclude))
    assert "registered" in pusula("experiment", "apply", write("i.yaml", interleaving))
    (by_account,) = blocks("docs/guides/test-by-account.md", "yaml")
    assert "registered" in pusula("experiment", "apply", write("a.yaml", by_account))
    assert "search_mrr" in pusula("metrics", "apply", write("m.yaml", metrics))


@pytest.mark.parametrize("definition", [ExperimentSpec, Variant, Offline, Online, OnlineMetric, Exclusion])
def test_every_field_of_an_experiment_is_documented(definition):
    page = text_of(EXPERIMENT_FILE)
    assert [name for name in definition.model_fields if not re.search(rf"`(\w+\.)*{name}`", page)] == []
