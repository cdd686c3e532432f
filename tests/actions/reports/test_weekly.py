from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pypdf import PdfReader

from benchmarks.advice_worlds import breaks, shop
from pusula.server.app import create_app
from tests.postgres import postgresql_only
from tests.samples import OFFLINE, load_events, load_offline, run_jobs, spec_file, traffic, write


@pytest.fixture
def reversal(pusula):
    """b is far worse, but its first week has too few users to show it."""
    load_offline(pusula, old=0.3, new=0.6)
    pusula("experiment", "apply", spec_file(offline=OFFLINE, test="sequential", owner="Search"))
    later = traffic(seed=2, rates=(0.3, 0.05), days=(7, 14))
    load_events(
        pusula,
        pd.concat([traffic(users=40, rates=(0.3, 0.05), days=(0, 7)), later.assign(user_id="v" + later.user_id)]),
    )


def written(pusula, week, *options):
    subject = pusula("report", "--week", week, "--out", "out", *options).splitlines()[0]
    return subject, Path(f"out/pusula-{week}.md").read_text()


@postgresql_only
@pytest.mark.usefixtures("each_database", "reversal")
def test_a_past_week_sees_only_its_own_events(pusula):
    assert written(pusula, "2025-W09")[0].startswith("A quiet week")
    _, first = written(pusula, "2025-W10")
    users = sum(arm["users"] for arm in pusula.json("analyze", "feed", "--as-of", "2025-03-10")["variants"].values())
    assert (f"{users} users so far" in first, "Reversal" in first, users <= 100) == (True, False, True)

    subject, second = written(pusula, "2025-W11")
    assert subject.startswith("feed: Keep old, and do not ship new. The offline winner lost with users; 1 decision")
    for words in (
        "Keep old, and do not ship new.",
        "Last week: offline win not confirmed. Now: reversal.",
        "Owner: Search",
    ):
        assert words in second
    page, pdf = Path("out/pusula-2025-W11.html").read_text(), PdfReader("out/pusula-2025-W11.pdf")
    assert (page.count("data:image/png"), "://" in page) == (1, False)
    assert "Keep old" in pdf.pages[0].extract_text()
    assert "Verdicts that changed" not in written(pusula, "2025-W12")[1]
    assert written(pusula, "2025-W11", "--owner", "Ads")[0].startswith("No experiment has the owner")
    subject, late = written(pusula, "2025-W30")
    assert (subject.startswith("A quiet week"), "no decision on record: feed" in late) == (True, True)


def test_names_stay_text_and_a_broken_experiment_is_a_data_problem(pusula):
    title = "<b>İğüş</b> [x](y) #panic(1) $a$ " + "w" * 150
    pusula("experiment", "apply", spec_file(title=title, online={"metric": "ctrr"}))
    subject, text = written(pusula, "2025-W10")
    assert subject.startswith("No new verdict, but 1 data problem")
    assert r"&lt;b&gt;İğüş&lt;/b&gt; \[x\](y) \#panic(1)" in text
    assert "<b>İ" not in Path("out/pusula-2025-W10.html").read_text()
    assert "<b>İğüş</b> [x](y) #panic(1) $a$" in PdfReader("out/pusula-2025-W10.pdf").pages[0].extract_text()


@pytest.mark.parametrize(
    ("week", "words"), [("March", "not a week"), ("2025-W53", "no week 53"), ("2999-W01", "not begun")]
)
def test_a_wrong_week_is_refused(pusula, week, words):
    assert words in pusula.refuses("report", "--week", week)


@pytest.mark.usefixtures("reversal")
def test_a_retry_goes_only_to_those_who_lack_it_and_the_archive_stays(pusula, workspace, mailbox, hook):
    assert "Nobody subscribes" in pusula.run("report", "--week", "2025-W11", "--send")[2]
    pusula("subscription", "add", f"{mailbox.url}&to=one@example.com,two@example.com")
    pusula("subscription", "add", hook.url, "--owner", "search")
    mailbox.refused, hook.status = {"two@example.com"}, 500
    status, _, warnings = pusula.run("report", "--week", "2025-W11", "--send")
    assert (status, warnings.count("Not delivered"), "secret-token" in warnings) == (1, 2, False)
    site = TestClient(create_app(workspace), "http://localhost")
    archived = site.get("/api/v1/reports/2025-W11").content

    mailbox.refused, hook.status = set(), 200
    load_events(pusula, traffic(seed=3, days=(0, 14)).assign(user_id=lambda log: "w" + log.user_id))
    run_jobs(workspace, "analysis", "report", "delivery", now=datetime.now(UTC) + pd.Timedelta(minutes=2))
    assert "Every subscriber already has it" in pusula("report", "--week", "2025-W11", "--send")
    assert site.get("/api/v1/reports/2025-W11").content == archived
    assert [to for to, _ in mailbox.messages] == [["one@example.com"], ["two@example.com"]]
    assert sorted(attempt["error"] is None for attempt in pusula.json("subscription", "attempts")) == [0, 0, 1, 1, 1]

    mail, (posted,) = mailbox.messages[1][1], hook.received
    parts = {part.get_content_type(): part for part in mail.walk()}
    assert mail["subject"] == posted["title"]
    assert f'src="cid:{parts["image/png"]["content-id"].strip("<>")}"' in parts["text/html"].get_content()
    for text in (parts["text/plain"].get_content(), posted["message"]):
        assert all(words in text for words in ("Keep old, and do not ship new.", "online ctr -", "Likeliest cause"))


@pytest.mark.usefixtures("reversal")
def test_each_alert_is_sent_once_and_only_to_its_owners_readers(pusula, workspace, hook):
    pusula("subscription", "add", hook.url, "--no-reports", "--owner", "Search")
    pusula("subscription", "add", f"{hook.url}/ads", "--no-reports", "--owner", "Ads")
    online = {"guardrails": ["saves_per_user"]}
    fields = {"offline": OFFLINE, "test": "sequential", "owner": "Search", "end": None, "online": online}
    pusula("experiment", "apply", spec_file(**fields), "--amend", "It runs on.")
    pusula("experiment", "apply", spec_file(key="old", start="2024-01-01", end="2024-02-01", owner="Search"))
    for day in (9, 17, 17, 20, 25):
        run_jobs(workspace, "analysis", "alerts", "delivery", now=datetime(2025, 3, day, tzinfo=UTC))
    first, second = (each["title"] for each in hook.received)
    assert first.startswith("Pusula alert: feed harmed saves_per_user and is a reversal")
    assert second.startswith("Pusula alert: feed has had no events since 2025-03-1")


def test_two_equal_variants_that_beat_the_control_are_not_advised_against(pusula):
    load_offline(pusula, old=0.3, new=0.7, third=0.5)
    variants = [{"name": name, "model": model} for name, model in zip("abc", ("old", "new", "third"), strict=True)]
    pusula("experiment", "apply", spec_file(offline=OFFLINE, variants=variants))
    load_events(pusula, traffic(users=900, rates=(0.1, 0.3, 0.3), days=(0, 14)))
    assert "third also beat the control, and may be as good." in written(pusula, "2025-W11")[1]


def test_events_that_stop_at_a_change_of_weights_are_a_data_problem(pusula):
    pusula("experiment", "apply", spec_file(end=None))
    ramped = [{"name": "a", "model": "old", "weight": 1}, {"name": "b", "model": "new", "weight": 3}]
    pusula("experiment", "apply", spec_file(end=None, variants=ramped), "--phase-start", "2025-03-10")
    load_events(pusula, traffic(users=100, days=(0, 7)))
    assert "Check that events still arrive" in written(pusula, "2025-W11")[1]


def test_harm_leads_and_is_an_alert_and_the_teams_metrics_follow(pusula, workspace, hook):
    log, winning = shop(0, breaks(16)), shop(1, lambda day, age: 1.3, users=1000)
    load_events(pusula, pd.concat([log, winning.assign(user_id="w" + winning.user_id, experiment="ahead")]))
    for key, title in (("ahead", "A winner"), ("feed", "Nightly model")):
        pusula("experiment", "apply", spec_file(key=key, title=title, end=None, test="sequential"))
    pusula(
        "experiment",
        "apply",
        spec_file(key="ahead", title="A winner", end=None, test="sequential", exclude={"dates": ["2025-03-04"]}),
        "--amend",
        "Outage",
    )
    pusula("metrics", "apply", write("m.yaml", "metrics: {revenue: {type: mean, of: value(order)}}"))
    subject, text = written(pusula, "2025-W12")
    assert subject.startswith("Nightly model: Find out why new has been losing since 2025-03-19, and do not ship it")
    assert text.index("Decisions needed") < text.index("Ship new.") < text.index("The product")
    revenue = pusula.json("explore", "-m", "revenue", "--since", "2025-03-17", "--until", "2025-03-24")["rows"][0]
    assert (f"{revenue['value']:.3f} (" in text, "clicks a week" in text, "{" in text) == (True, True, False)

    pusula("subscription", "add", hook.url)
    run_jobs(workspace, "analysis", "alerts", "delivery")
    assert any("Nightly model has been losing since 2025-03-19" in each["title"] for each in hook.received)
