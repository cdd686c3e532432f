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

from docs.write_reference import PAGE, reference
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec, Offline, Online, Variant
from tests.processes import serving
from tests.samples import START, TRUTH, ranked, traffic, write

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# These run until they are stopped, or need Docker. Other tests start what they would.
NOT_RUN = ("make ", "docker ", "printf ", "pusula serve")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """A command goes on while a line ends in a backslash or the next is indented."""
    text = re.sub(r"\\?\n +", " ", "".join(blocks(page, "sh")))
    return [line for line in text.splitlines() if line and not line.startswith(NOT_RUN)]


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
    write("home-feed.yaml", blocks("experiments.md", "yaml")[0])


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and not page.startswith("guide-")])
def test_a_pages_commands_run(page, pusula, monkeypatch, request):
    write_examples()
    ours = {}
    if page != "README.md":
        for line in (line for line in commands("README.md") if re.match("pusula (import|experiment)", line)):
            pusula(*shlex.split(line, comments=True)[1:])
        pusula("experiment", "apply", "gate.yaml")
    if page in ("experiments.md", "connect.md"):
        write("home-feed.yaml", re.sub("(?m)^end: .*", "", Path("home-feed.yaml").read_text()))
        pusula("experiment", "apply", "home-feed.yaml", "--amend", "It runs on.")
    if page == "operations.md":
        ours["postgresql://pusula:PASSWORD@localhost/pusula"] = request.getfixturevalue("postgres").new_database()
    with serving("serve", "--no-worker") if page == "connect.md" else nullcontext((None, "")) as (_, address):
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
    if page == "connect.md":
        assert [
            each["added"] for each in pusula.json("imports", "list") if each["options"].get("source") == "segment"
        ] == [4]


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            linked = page.parent / (target or page.name)
            assert linked.is_file(), (page.name, target)
            if heading:
                headings = re.findall("(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
                assert heading in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
                    page.name
                )


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python docs/write_reference.py"


def test_the_yaml_examples_apply(pusula):
    experiment, metrics, exclude = blocks("experiments.md", "yaml")
    assert "registered" in pusula("experiment", "apply", write("e.yaml", experiment + metrics + exclude))
    assert "search_mrr" in pusula("metrics", "apply", write("m.yaml", metrics))


@pytest.mark.parametrize("definition", [ExperimentSpec, Variant, Offline, Online, OnlineMetric, Exclusion])
def test_every_field_of_an_experiment_is_documented(definition):
    page = PAGES["experiments.md"].read_text(encoding="utf-8")
    assert [name for name in definition.model_fields if not re.search(rf"`(\w+\.)*{name}`", page)] == []
