import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pusula.actions.imports.aliases import join_users
from pusula.data.sources.aliases import owners
from pusula.data.sources.sql import user_key
from tests.samples import copied, event, exposed, load_events, row, spec_file, write


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("joined_first", [True, False])
def test_a_click_after_signing_in_counts_for_the_anonymous_exposure(pusula, workspace, joined_first):
    pusula("experiment", "apply", spec_file(online={"metric": "clicks_per_user"}))
    events = [*exposed("a", 4), *exposed("b", 4), event("ada", "click", hours=1)]
    if joined_first:
        assert join_users(workspace, [("b0", "ada")]) == 1
    load_events(pusula, events)
    assert join_users(workspace, [(" b0", "ada"), ("x", "x"), ("", "ada"), ("\x00", "ada")]) == (not joined_first)
    analysis = pusula.json("analyze", "feed")
    assert (analysis["variants"]["b"]["users"], row(analysis, "clicks_per_user")["value"]) == (4, 0.25)
    assert "Added 0 events" in load_events(pusula, events)


def test_shared_devices_chains_and_loops(pusula, workspace):
    expected = {"phone": "ada", "shared": "shared", "tab": "bob", "old": "bob", "both": "bob", "y": "x", "x": "x"}
    load_events(pusula, [event(user, "click", item_id=user) for user in expected])
    join_users(workspace, [("phone", "ada"), ("shared", "ada"), ("shared", "bob"), ("x", "y"), ("y", "x")])
    join_users(workspace, [("tab", "old"), ("old", "bob"), ("both", "old"), ("both", "bob")])
    query = f"SELECT item_id, user_id FROM events WHERE user_key = {user_key('user_id')}"
    assert dict(copied(workspace, query)) == expected


def test_attributes_follow_and_the_users_own_come_first(pusula, workspace):
    users = pd.DataFrame({"user_id": ["a-phone", "ada", "tablet"], "plan": ["free", "paid", "trial"]})
    pusula("import", "users", write("users.csv", users))
    join_users(workspace, [("a-phone", "ada"), ("tablet", "bob")])
    pusula("experiment", "apply", spec_file(segments=["plan"]))
    load_events(pusula, [event("a-phone", "exposure", "a"), event("bob", "exposure", "b")])
    values = pusula.json("analyze", "feed")["segments"][0]["values"]
    assert {each["value"]: each["users"] for each in values} == {"paid": 1, "trial": 1}


@given(st.lists(st.tuples(*[st.sampled_from("abcdef")] * 2), unique=True, max_size=9))
def test_owners_agree_with_a_search_from_each_id(pairs):
    def reach(start):
        found = {start}
        for _ in pairs:
            found |= {user for anonymous, user in pairs if anonymous in found}
        return found

    expected = {}
    for start, _ in pairs:
        ends = {min(reach(end)) for end in reach(start) if all(end in reach(other) for other in reach(end))}
        if len(ends) == 1 and ends != {start}:
            expected[start] = ends.pop()
    assert owners(pairs) == expected


def clicks_in_b(pusula):
    return row(pusula.json("analyze", "feed"), "clicks_per_user")["value"] * 4


@pytest.mark.usefixtures("each_database")
def test_a_column_joins_ids_and_is_undone_with_its_import(pusula):
    pusula("experiment", "apply", spec_file(online={"metric": "clicks_per_user"}))
    anonymous = [
        {**each, "user_id": None, "anonymousId": each["user_id"]} for each in exposed("a", 4) + exposed("b", 4)
    ]
    load_events(pusula, anonymous)
    clicks = [event("ada", "click", hours=1), event("bob", "click", hours=1)]
    load_events(pusula, clicks)
    assert clicks_in_b(pusula) == 0
    # The same events again, now with the column that the first export lacked. NULL is nobody's id.
    for more in ([], [event("ada", "visit")]):
        load_events(
            pusula, [{**each, "anonymous_id": known} for each, known in zip(clicks, ("b0", "NULL"), strict=True)] + more
        )
    assert clicks_in_b(pusula) == 1
    pusula("imports", "undo", 3)
    assert clicks_in_b(pusula) == 1
    assert "joined ids: 1" in pusula("erase-user", "ada", "--dry-run")
    pusula("imports", "undo", 4)
    assert clicks_in_b(pusula) == 0
    assert "a value is needed" in pusula.refuses(
        "import", "events", write("x.csv", "timestamp,type,anonymous_id\n2025-03-03,click,NULL\n")
    )


@pytest.mark.usefixtures("each_database")
def test_an_id_has_one_form_however_it_arrives(pusula, workspace):
    apart = "gu\u0308l"
    pusula("experiment", "apply", spec_file(online={"metric": "clicks_per_user"}))
    load_events(pusula, [*exposed("a", 4), *exposed("b", 4), event(apart, "click"), event("7", "click")])
    assert join_users(workspace, [("b0", f"{apart}\u00a0"), ("b1", 7.0), ("b0", "gül")]) == 2
    assert clicks_in_b(pusula) == 2
    assert "events: 2" in pusula("erase-user", apart)
