from pusula.data.engine.days.summaries import forget_users, summarise
from tests.data.engine.logs import FIRST_DAY, at, shown
from tests.samples import event


def summarised(logs, events, end=None):
    logs.add(events)
    with logs.snapshot() as snapshot:
        return summarise(snapshot, at(), end or at(14), None, None)


def files(logs):
    return set((logs.workspace.copy.folder / "summaries").iterdir())


def days(paths):
    return sorted(int(path.name.split(".")[1]) - FIRST_DAY for path in paths)


def test_only_the_day_that_changed_is_built_again(logs):
    summarised(logs, [*shown("u", "a", [1]), *shown("u", "a", [1], days=5)])
    before = files(logs)
    found = summarised(logs, shown("v", "a", [1, 2], days=5))
    assert days(files(logs) - before) == [5]
    assert logs.rows(f"SELECT sum(events) FROM {found.showings.sql}") == [(4,)]


def test_a_late_impression_gives_its_position_to_the_next_days_click(logs):
    before = summarised(logs, [event("u", "click", item_id="i3", days=1, hours=1)])
    assert logs.rows(f"SELECT position FROM {before.others.sql}") == [(None,)]
    after = summarised(logs, shown("u", "a", [3], hours=23))
    assert logs.rows(f"SELECT position FROM {after.others.sql}") == [(3,)]


def test_a_whole_day_that_is_kept_does_not_answer_for_part_of_it(logs):
    summarised(logs, [*shown("u", "a", [1], seconds=9), *shown("u", "a", [1, 2], seconds=10)])
    assert logs.rows(f"SELECT sum(events) FROM {summarised(logs, [], at(0, 10)).showings.sql}") == [(1,)]


def test_forgetting_a_user_removes_only_the_days_that_have_them(logs):
    summarised(logs, [*shown("gone", "a", [1]), *shown("kept", "a", [1]), *shown("kept", "a", [1], days=5)])
    forget_users(logs.session, logs.workspace.copy.folder, ["gone"])
    assert days(files(logs)) == [5]
