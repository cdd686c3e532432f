import os
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from pusula.actions.experiments import life
from tests.samples import OFFLINE, TWO, analyse, check, event, exposed, load_events, row, spec_file, traffic, write

ROLLED = [[{"name": "a", "weight": w}, {"name": "b", "weight": 100 - w}] for w in (90, 50)]


def history(pusula):
    return [(change["kind"], change["reason"]) for change in pusula.json("experiment", "show", "feed")["history"]]


def test_yaml_names_stay_as_they_were_written(pusula):
    pusula(
        "experiment",
        "apply",
        write("e.yaml", "key: 007\nstart: 2025-03-03\ncuped: no\nvariants: [{name: off}, {name: 1.10}]"),
    )
    spec = pusula.json("experiment", "show", "007")["spec"]
    assert ([v["name"] for v in spec["variants"]], spec["cuped"], spec["start"]) == (
        ["off", "1.10"],
        False,
        "2025-03-03T00:00:00Z",
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"variants": [{"name": "a"}]}, "variants: List should have at least 2"),
        ({"variants": [{"name": "a"}, {"name": "a"}]}, '"a" is listed 2 times'),
        ({"variants": [{"name": "a", "weight": 1}, {"name": "b"}]}, "every variant or to none"),
        ({"end": "2025-03-01"}, "end must be later"),
        ({"start": "03/04/2026"}, 'start: "03/04/2026" is not a time'),
        ({"online": {"metrics": "ctr"}}, "online.metrics: no such field"),
        ({"metrics": {"ctr": {"type": "mean", "of": "x"}}}, "built-in"),
        ({"metrics": {"m": {"type": "ratio", "of": "x"}}}, 'needs "per"'),
        ({"metrics": {"m": {"type": "proportion", "of": "x", "cap": 99}}}, '"cap" does not apply'),
        ({"key": "a/b"}, "slash"),
    ],
)
def test_a_bad_file_names_its_field(pusula, fields, words):
    assert words in pusula.refuses("experiment", "apply", spec_file(**fields))


def test_bad_yaml_names_its_line(pusula):
    assert 'line 2: not valid YAML or JSON: "key" is given twice' in pusula.refuses(
        "experiment", "apply", write("e.yaml", "key: a\nkey: b")
    )


@pytest.mark.usefixtures("each_database")
def test_applying_the_same_file_again_changes_nothing(pusula):
    assert "would be registered" in pusula("experiment", "apply", spec_file(), "--dry-run")
    assert pusula.json("experiment", "list")["items"] == []
    pusula("experiment", "apply", spec_file())
    assert "unchanged" in pusula("experiment", "apply", spec_file(cuped=True))
    assert history(pusula) == [("registered", None)]


@pytest.mark.parametrize(
    "change",
    [
        {"online": {"metric": "save_rate"}},
        {"online": {"margin": 0.05}},
        {"offline": {**OFFLINE, "margin": 0.05}},
        {"offline": {**OFFLINE, "metric": "MAP"}},
        {"test": "sequential"},
        {"alpha": 0.1},
        {"variants": ROLLED[0]},
    ],
)
def test_what_was_fixed_at_the_start_changes_only_by_a_visible_amendment(pusula, change):
    pusula("experiment", "apply", spec_file(offline=OFFLINE))
    changed = spec_file(**{"offline": OFFLINE, **change})
    assert "needs an amendment" in pusula.refuses("experiment", "apply", changed)
    pusula("experiment", "apply", changed, "--amend", "a typing error")
    assert history(pusula) == [("registered", None), ("amended", "a typing error")]
    assert "a typing error" in pusula("analyze", "feed")


def test_a_draft_changes_freely_and_so_do_titles(pusula):
    for metric in ("ctr", "save_rate"):
        pusula("experiment", "apply", spec_file(start="2999-01-01", end=None, online={"metric": metric}))
    assert pusula.json("experiment", "show", "feed")["status"] == "draft"
    for title in ("One", "Two"):
        pusula("experiment", "apply", spec_file(title=title, online={"metric": "save_rate"}))
    assert [kind for kind, _ in history(pusula)] == ["registered", "edited", "edited", "edited"]


def test_stopping_and_deciding(pusula):
    analyse(pusula, exposed("a", 2) + exposed("b", 2) + exposed("b", 1, "late", days=5), end=None)
    assert pusula.json("experiment", "show", "feed")["status"] == "running"
    pusula("experiment", "stop", "feed", "--at", "2025-03-05")
    pusula("experiment", "apply", spec_file(end=None))
    analysis = pusula.json("analyze", "feed")
    assert (analysis["as_of"], analysis["variants"]["b"]["users"]) == ("2025-03-05T00:00:00Z", 2)
    assert "no variant" in pusula.refuses("experiment", "decide", "feed", "--ship", "c", "--reason", "x")
    pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "cheaper to run")
    assert pusula.json("experiment", "show", "feed")["status"] == "decided"
    assert "Decided (ship new): cheaper to run" in pusula("experiment", "show", "feed")


def test_a_fixed_test_waits_for_its_end_and_is_read_sequentially_if_stopped_early(pusula):
    analysis = analyse(pusula, traffic(rates=(0.2, 0.4)), end="2999-01-01")
    assert (row(analysis, "ctr")["p"] < 1e-6, row(analysis, "ctr")["outcome"]) == (True, "unclear")
    pusula("experiment", "stop", "feed")
    stopped = pusula.json("analyze", "feed")
    assert (stopped["test"], row(stopped, "ctr")["outcome"]) == ("sequential", "better")


@pytest.mark.parametrize("moves_users", [False, True])
def test_a_roll_out_raises_no_false_alarm_and_no_false_effect(pusula, moves_users):
    """Every user clicks at the same daily rate, so early users gather more; nine in ten of them are in a."""
    rng, events = np.random.default_rng(0), []
    for n, (bucket, entered) in enumerate(zip(rng.random(3000), rng.choice([0, 10], 3000), strict=True)):
        early, late = ("a" if bucket < share else "b" for share in (0.9, 0.5))
        events.append(event(f"u{n}", "exposure", late if entered else early, days=entered))
        events.append(event(f"u{n}", "exposure", late if entered or moves_users else early, days=11))
        events += [event(f"u{n}", "click", days=day, hours=1) for day in range(entered, 14) if rng.random() < 0.3]
    online = {"metric": "clicks_per_user"}
    assert analyse(pusula, events, variants=ROLLED[0], online=online)["verdict"]["state"] == "invalid"

    pusula("experiment", "apply", spec_file(variants=ROLLED[1], online=online), "--phase-start", "2025-03-13")
    analysis = pusula.json("analyze", "feed")
    assert [each for each in analysis["health"]["checks"] if each["advice"]] == []
    assert sum(arm["users"] for arm in analysis["variants"].values()) == 3000
    assert row(analysis, "clicks_per_user")["p"] > 0.05


def test_new_weights_on_a_running_experiment_start_a_phase_now(pusula):
    pusula("experiment", "apply", spec_file(variants=ROLLED[0], end=None))
    assert "New phase" in pusula("experiment", "apply", spec_file(variants=ROLLED[1], end=None))
    load_events(pusula, exposed("a", 900) + exposed("b", 100))
    assert pusula.json("analyze", "feed")["health"]["srm_p"] == approx(1)


def test_the_servers_time_zone_changes_nothing(pusula):
    events, outputs = write("events.csv", traffic(users=150)), []
    file = spec_file(online={"secondary": ["return_7d"]})
    program = f"""
from pusula_jobs.cli import run
run(["experiment", "apply", "{file}"]); run(["import", "events", "{events}"])
run(["analyze", "feed", "--as-of", "2025-03-15 12:00"])
from pusula.actions.analysis.run import analyze
from pusula.data.workspace import open_workspace
with open_workspace() as workspace:
    print([(point.day, point.users) for point in analyze(workspace, "feed").by_day])
"""
    for zone in ("Pacific/Kiritimati", "America/Los_Angeles"):
        environment = {**os.environ, "TZ": zone, "PUSULA_HOME": zone}
        outputs.append(
            subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
        )
    assert outputs[0] == outputs[1]
    assert b"as of 2025-03-15 12:00 UTC" in outputs[0]


def test_even_a_few_moved_users_are_not_dropped_from_one_side(pusula):
    pusula("experiment", "apply", spec_file())
    load_events(pusula, [*exposed("a", 300), *exposed("b", 300), event("a0", "exposure", "b", days=9)])
    pusula("experiment", "apply", spec_file(variants=ROLLED[0]), "--phase-start", "2025-03-10")
    assert pusula.json("analyze", "feed")["variants"]["a"]["users"] == 300


def test_variants_that_never_ran_together_are_not_compared(pusula):
    def variants(*weights):
        return [{"name": name, "weight": weight} for name, weight in zip("abc", weights, strict=True)]

    pusula("experiment", "apply", spec_file(variants=variants(1, 1, 0)))
    pusula("experiment", "apply", spec_file(variants=variants(0, 1, 1)), "--phase-start", "2025-03-10")
    load_events(pusula, exposed("a", 30) + exposed("b", 30) + exposed("b", 30, "x", days=8) + exposed("c", 30, days=8))
    assert row(pusula.json("analyze", "feed"), "ctr", "c")["reason"] == "no_shared_phase"


def test_mending_a_variants_name_keeps_the_split_checked(pusula):
    analyse(pusula, exposed("a", 400) + exposed("b", 200), variants=[{"name": "a"}, {"name": "B"}], end=None)
    pusula("experiment", "apply", spec_file(variants=[{"name": "a"}, {"name": "b"}], end=None))
    assert pusula.json("analyze", "feed")["verdict"]["state"] == "invalid"


def test_a_phase_start_can_be_corrected_and_an_amendment_does_not_rewrite_weights(pusula):
    analyse(
        pusula,
        exposed("a", 900) + exposed("b", 100) + exposed("a", 500, "x", days=8) + exposed("b", 500, "y", days=8),
        variants=ROLLED[0],
        end=None,
    )
    changed = spec_file(variants=ROLLED[1], end=None, online={"margin": 0.02})
    pusula("experiment", "apply", changed, "--amend", "a wider margin")
    assert pusula.json("analyze", "feed")["verdict"]["state"] == "invalid"
    pusula("experiment", "apply", changed, "--phase-start", "2025-03-10")
    assert pusula.json("analyze", "feed")["health"]["srm_p"] == approx(1)
    assert "unchanged" in pusula("experiment", "apply", changed, "--phase-start", "2025-03-10")


def test_wrongly_written_weights_can_be_corrected(pusula):
    analysis = analyse(
        pusula,
        exposed("a", 90) + exposed("b", 10),
        end=None,
        variants=[{"name": "a", "weight": 1}, {"name": "b", "weight": 0}],
    )
    assert "while it had no weight" in check(analysis, "unknown_variants")["explanation"]
    pusula(
        "experiment", "apply", spec_file(variants=ROLLED[0], end=None), "--correct-weights", "--amend", "it was 90/10"
    )
    assert pusula.json("analyze", "feed")["health"]["srm_p"] == approx(1)


def test_no_change_that_can_move_the_verdict_goes_unseen(pusula):
    pusula("experiment", "apply", spec_file(end="2999-01-01"))
    assert "needs an amendment" in pusula.refuses(
        "experiment", "apply", spec_file(start="2998-01-01", end="2999-01-01")
    )
    pusula("experiment", "apply", spec_file(cuped=False, end="2999-02-01"))
    (note,) = pusula.json("analyze", "feed")["notes"]
    assert note.startswith("Changed after the start (end: 2999-01-01")
    assert "cuped: True → False" in note


def test_weights_that_miss_100_are_shown_as_the_split_that_they_give(pusula):
    def said(*weights):
        variants = [each | {"weight": weight} for each, weight in zip(TWO, weights, strict=True)]
        return pusula("experiment", "apply", spec_file(variants=variants), "--dry-run")

    assert ["90.9% to 9.1%" in said(*weights) for weights in ((50, 5), (0.5, 0.05), (10, 1))] == [True, True, False]


def test_a_start_cannot_pass_the_stop_or_a_later_phase(pusula):
    ramped = [TWO[0] | {"weight": 1}, TWO[1] | {"weight": 3}]
    pusula("experiment", "apply", spec_file(end=None))
    pusula("experiment", "stop", "feed", "--at", "2025-03-10")
    assert "before the stop" in pusula.refuses("experiment", "apply", spec_file(start="2025-03-11", end=None))
    pusula("experiment", "apply", spec_file(end=None, variants=ramped), "--phase-start", "2025-03-06")
    moved = spec_file(start="2025-03-07", end=None, variants=ramped)
    assert "before the change of weights" in pusula.refuses("experiment", "apply", moved)


@pytest.mark.parametrize("added", [[], [{"name": "c", "model": "third", "weight": 1}]])
def test_a_variant_that_is_renamed_in_a_ramp_keeps_its_earlier_weight(pusula, added):
    pusula("experiment", "apply", spec_file(variants=[TWO[0], TWO[1] | {"name": "bb"}]))
    ramped = [TWO[0] | {"weight": 1}, TWO[1] | {"weight": 3}, *added]
    pusula("experiment", "apply", spec_file(variants=ramped), "--phase-start", "2025-03-06")
    assert pusula.json("experiment", "show", "feed")["phases"][0]["shares"] == {"a": 0.5, "b": 0.5}


def test_an_experiment_that_cannot_be_analysed_can_be_deleted_only_if_nobody_entered(pusula):
    load_events(pusula, exposed("a", 2))
    for key in ("feed", "empty"):
        pusula("experiment", "apply", spec_file(key=key, online={"metric": "ctrr"}))
    assert "Users have entered" in pusula.refuses("experiment", "delete", "feed")
    pusula("experiment", "delete", "empty")
    assert [each["key"] for each in pusula.json("experiment", "list")["items"]] == ["feed"]


def test_a_decision_names_the_model(pusula):
    pusula("experiment", "apply", spec_file())
    assert "(ship new)" in pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "Why not.")
    assert "(keep old)" in pusula("experiment", "decide", "feed", "--keep-control", "--reason", "No.")


def test_shipping_a_model_by_its_name_says_which_variant_has_it(pusula):
    pusula("experiment", "apply", spec_file())
    assert "b (the model new)" in pusula.refuses("experiment", "decide", "feed", "--ship", "new", "--reason", "x")


def test_the_answer_to_a_dry_run_says_that_it_is_one(pusula, workspace):
    pusula("experiment", "apply", spec_file())
    tried = life.decide(workspace, "feed", life.DecisionRequest(action="ship", variant="b", reason="x", dry_run=True))
    stored = life.show(workspace, "feed")
    assert (tried.dry_run, stored.dry_run, stored.decision) == (True, False, None)
