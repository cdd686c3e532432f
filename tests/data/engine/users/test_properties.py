import pytest

from tests.samples import analyse, check, event, exposed, row, write

PEOPLE = [
    event("ann", "exposure", "a", platform="ios", age=20, staff=True),
    event("bob", "exposure", "a", platform="web", age=30, staff=False),
    event("cem", "exposure", "b", platform="android", age=41, staff=False),
    event("dan", "exposure", "b"),
    # Later than the event that enrolled him.
    event("bob", "impression", "a", days=1, platform="ios"),
]


@pytest.mark.parametrize(
    ("users", "excluded"),
    [
        ({"platform": "ios"}, {"a": 1}),
        ({"platform": ["ios", "android"]}, {"a": 1, "b": 1}),
        ({"platform": {"not": "ios"}}, {"a": 1, "b": 2}),
        ({"age": {"min": 30, "max": 41}}, {"a": 1, "b": 1}),
        ({"age": {"max": 30}, "platform": "web"}, {"a": 1}),
        ({"staff": True}, {"a": 1}),
        ({"user_id": ["cem", "dan"]}, {"b": 2}),
        ({"plan": "paid"}, {"b": 1}),
        ([{"staff": True}, {"user_id": "cem"}], {"a": 1, "b": 1}),
    ],
)
def test_a_filter_reads_the_enrolling_event_or_else_an_attribute(pusula, users, excluded):
    pusula("import", "users", write("u.csv", "user,plan,platform\ndan,paid,\nann,free,web\n"))
    analysis = analyse(pusula, PEOPLE, exclude={"users": users})
    assert analysis["counted"]["excluded_users"] == excluded
    assert {name: 2 - arm["users"] for name, arm in analysis["variants"].items() if arm["users"] < 2} == excluded


@pytest.mark.parametrize(
    ("users", "words"), [({"platfrom": {"not": "ios"}}, "Did you mean platform?"), ({"platform": "iOS"}, "nobody")]
)
def test_a_misspelt_filter_excludes_nobody_and_says_so(pusula, users, words):
    analysis = analyse(pusula, PEOPLE, exclude={"users": users})
    found = check(analysis, "exclusions")
    assert (analysis["counted"]["excluded_users"], found["status"], words in found["explanation"]) == (
        {},
        "warning",
        True,
    )


def test_segments_by_an_event_property_and_by_new_user(pusula):
    history = [event("ann", "visit", days=-13), event("cem", "visit", days=-15)]
    segments = analyse(pusula, PEOPLE + history, segments=["platform", "new_user"])["segments"]
    assert [{each["value"]: each["users"] for each in segment["values"]} for segment in segments] == [
        {"ios": 1, "web": 1, "android": 1, "(unknown)": 1},
        {"true": 3, "false": 1},
    ]


def test_a_window_that_touches_an_excluded_date_leaves_its_metric(pusula):
    early, late = ([*exposed("a", 2, f"a{day}-", days=day), *exposed("b", 2, f"b{day}-", days=day)] for day in (0, 5))
    returns = [event(user, "visit", days=7) for user in ("a5-0", "b5-0", "b5-1")] + [event("a0-0", "visit", days=13)]
    fields = {"online": {"metric": "return_3d"}, "exclude": {"dates": ["2025-03-05"]}}
    found = row(analyse(pusula, early + late + returns, **fields), "return_3d")
    assert (found["control_value"], found["value"]) == (0.5, 1)
