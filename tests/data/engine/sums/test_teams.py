from dataclasses import replace

from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.teams import Teams, enrol_in_lanes
from pusula.methods.definition.tallies import Tally
from tests.data.engine.logs import FIRST_DAY, WINDOW, clicks, tally, totals
from tests.samples import event

# The only treatment is the only lane.
LANE = "b"


def mixed(user, teams, **more):
    named = {"experiment": "feed", **more}
    return [event(user, "impression", item_id=f"i{n}", position=n, team=t, **named) for n, t in enumerate(teams, 1)]


def teams_of(logs, events):
    return Teams(tally(enrol_in_lanes(logs.log(events), WINDOW)))


def test_each_impression_credits_its_team_once_and_a_user_with_no_credit_counts(logs):
    clicked = {"p": ["i1", "i1", "i2"], "q": ["i1", "i2", "i3"], "r": ["i3", "i4"], "s": []}
    events = [each for user in clicked for each in mixed(user, ["b", "b", "a", None])]
    events += [e for user in clicked for n, i in enumerate(clicked[user]) for e in clicks(user, 1, n, item_id=i)]
    teams = teams_of(logs, events)
    arms = teams.counted({"clicks": teams.credits(Fact(Tally("click")))}).arms()["clicks"]
    # The example in docs/reference/methods.md: d = (2, 1, −1, 0) from 6 credits.
    assert totals(arms[LANE]) == (4, 2, 6)


def test_a_list_is_led_by_its_first_item_that_has_a_team(logs):
    leads, shown = teams_of(logs, mixed("u", [None, "control", "treatment", "b", "b"])).balance()
    assert (totals(leads[LANE]), totals(shown[LANE])) == ((1, -1, 1), (1, 3 - 1, 4))


def test_a_users_lane_is_the_treatment_that_they_meet_and_an_exposure_enrols_nobody(logs):
    events = [*mixed("u", ["a", "b"]), *mixed("v", ["a"]), *mixed("v", ["c"], days=1), event("w", "exposure", "b")]
    cohort = enrol_in_lanes(logs.log(events), replace(WINDOW, variants=["a", "b", "c"]))
    assert cohort.enrolment.entries == {(0, FIRST_DAY, "b"): 1, (0, FIRST_DAY, "c"): 1}
