import pandas as pd
import pytest
from pytest import approx

from tests.samples import OFFLINE, TRUTH, analyse, event, exposed, ranked, row, traffic, write


def sizes(analysis):
    return {value["value"]: value["users"] for value in analysis["segments"][0]["values"]}


def kinds(pusula, users=1500):
    pusula(
        "import",
        "users",
        write(
            "u.csv", pd.DataFrame({"user_id": [f"u{n}" for n in range(users)], "kind": ["even", "odd"] * (users // 2)})
        ),
    )


@pytest.mark.usefixtures("each_database")
def test_a_users_segment_is_the_one_that_held_at_exposure(pusula):
    rows = "user,valid_from,plan\nann,2025-01-01,free\nann,2025-03-05,paid\n"
    rows += "bob,,free\nbob,2025-03-05,paid\ncem,2025-04-01,paid\n"
    pusula("import", "users", write("u.csv", rows))
    assert "Added 0" in pusula("import", "users", "u.csv")
    events = [
        event("ann", "exposure", "a", days=1),
        event("ann", "exposure", "a", days=9),
        event("bob", "exposure", "b", days=2),
    ]
    analysis = analyse(pusula, [*events, event("cem", "exposure", "b")], segments=["plan", "plna"])
    assert sizes(analysis) == {"free": 1, "paid": 1, "(unknown)": 1}
    assert 'The segment "plna" is not known. Did you mean plan?' in " ".join(analysis["notes"])
    pusula("import", "users", write("u.csv", "user,valid_from,plan\nann,2025-01-01,paid\n"))
    assert sizes(pusula.json("analyze", "feed")) == {"paid": 2, "(unknown)": 1}


def test_both_sides_find_an_effect_that_only_one_segment_has(pusula):
    kinds(pusula)
    log = traffic(users=1500)
    is_odd = log.user_id.str[1:].astype(int) % 2 == 1
    log = log[~(is_odd & (log.variant == "b") & (log.type == "click") & (log.position > 1))]
    old, better = ranked(0, 0.3), ranked(1, 0.95)
    pusula("import", "truth", "march", write("t.csv", TRUTH))
    new = ranked(2, 0.3).where(old.query_id.str[1:].astype(int) % 2 == 0, better)
    for model, run in (("old", old), ("new", new)):
        pusula("import", "run", model, write(model, run), "--truth", "march")

    (segment,) = analyse(pusula, log, offline=OFFLINE, segments=["kind"])["segments"]
    values = {value["value"]: value for value in segment["values"]}
    assert [values["odd"][side][0]["outcome"] for side in ("offline", "online")] == ["better", "worse"]
    assert [values["even"][side][0]["outcome"] for side in ("offline", "online")] == ["unclear", "unclear"]
    assert [(test["side"], test["differs"]) for test in segment["tests"]] == [("online", True), ("offline", True)]
    direct = pusula.json("eval", write("t.csv", TRUTH[1::2]), "old", "new", "-m", "MRR")["comparisons"][0]
    assert values["odd"]["offline"][0]["diff_ci"] == approx(direct["diff_ci"])
    assert "The effect differs by" in pusula("analyze", "feed")


def test_a_shared_effect_is_not_said_to_differ(pusula):
    kinds(pusula)
    analysis = analyse(pusula, traffic(users=1500, rates=(0.2, 0.3)), segments=["kind"])
    assert row(analysis, "ctr")["outcome"] == "better"
    assert [test["differs"] for test in analysis["segments"][0]["tests"]] == [False]


def test_rare_values_are_joined(pusula):
    pusula(
        "import", "users", write("u.csv", pd.DataFrame({"user_id": [f"a{n}" for n in range(30)], "town": range(30)}))
    )
    found = sizes(analyse(pusula, exposed("a", 30), segments=["town"]))
    assert (len(found), found["(other)"]) == (21, 10)


def test_two_values_for_one_user_are_refused(pusula):
    assert "line 3" in pusula.refuses("import", "users", write("u.csv", "user,plan\nann,free\nann,paid\n"))
    assert "no attribute column" in pusula.refuses("import", "users", write("u.csv", "user\nann\n"))
