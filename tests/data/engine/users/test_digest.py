from pusula.data.engine.users.census import take_census
from pusula.data.engine.users.digest import read_contents
from tests.data.engine.logs import clicks, shown
from tests.samples import write


def digest(logs, events=(), asked=None):
    cohort = logs.cohort(events)
    return read_contents(cohort, take_census(cohort), asked, None).digest


def test_only_its_own_users_events_before_the_end_change_it(logs):
    first = digest(logs, shown("u", "a", [1]))
    assert digest(logs, [*shown("other", None, [1]), *clicks("other", 1), *clicks("u", 1, days=14)]) == first
    assert digest(logs, clicks("u", 1, days=-3)) != first


def test_another_users_attribute_changes_it_only_if_they_are_an_offline_query(logs, pusula):
    pusula("import", "users", write("users.csv", "user,plan\nu,free\n"))
    alone, with_query = digest(logs, shown("u", "a", [1])), digest(logs, asked=logs.asked("other"))
    pusula("import", "users", write("users.csv", "user,plan\nother,paid\n"))
    assert digest(logs) == alone
    assert digest(logs, asked=logs.asked("other")) != with_query
