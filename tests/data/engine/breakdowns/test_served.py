from types import SimpleNamespace

import pytest

from pusula.data.engine.breakdowns.served import HeavyUsers, OwnLists
from pusula.data.engine.sums.facts import ACTIVITY
from pusula.data.engine.users.census import take_census
from pusula.data.engine.users.scope import Scope
from tests.data.engine.logs import shown


def own_lists(logs, events):
    cohort = logs.cohort(events)
    return OwnLists(cohort, Scope(), are_named=True, census=take_census(cohort))


def test_the_depth_is_what_half_of_the_experiments_own_lists_reach(logs):
    events = [e for day, length in enumerate([1, 2, 3, 5]) for e in shown("u", "a", range(1, length + 1), days=day)]
    others = [e for day in (5, 6) for e in shown("u", None, range(1, 10), days=day)]
    assert own_lists(logs, [*events, *others]).depth([0]) == 3


def test_another_version_of_the_variants_model_is_not_another_model(logs):
    served = {"old@2": [1], "fallback": [2, 3], None: [4]}
    lists = own_lists(logs, [e for model, positions in served.items() for e in shown("u", "a", positions, model=model)])
    assert lists.other_models(0, "old@1") == {"fallback": 2}


def test_later_pages_are_not_further_lists_for_a_query(logs):
    pages = [[1, 2], [3, 4], [1, 2]]
    lists = own_lists(logs, [e for n, page in enumerate(pages) for e in shown("u", "a", page, seconds=n)])
    assert lists.lists_shown(logs.asked("absent", "u"), "user_key").tolist() == [0, 2]


@pytest.mark.parametrize(("tied", "heavy"), [(2, 3), (3, 1)])
def test_ties_at_the_threshold_are_heavy_users_unless_that_makes_over_three_percent(logs, tied, heavy):
    users = logs.population([0] * 100, events=[90, *[50] * tied, *[1] * (99 - tied)])
    condition = HeavyUsers(SimpleNamespace(population=users, per_user={ACTIVITY: "events"})).condition
    assert logs.rows(f"SELECT count(*) FROM {users.table} WHERE {condition}") == [(heavy,)]
