import duckdb
import pytest

from pusula.data.failures import describe_failure
from pusula.data.sources.sql import one_row

# The engine that other tests share would keep the low limit.
pytestmark = pytest.mark.usefixtures("real_sessions")


def threads_of(session):
    return one_row(session, "SELECT current_setting('threads')")[0]


def exhaust(session):
    session.execute("SET memory_limit = '16MiB'")
    one_row(session, "SELECT len(list(hash(range))) FROM range(50_000_000)")


def test_work_that_ran_out_of_memory_starts_again_on_one_thread(workspace):
    threads = []

    def work(session):
        threads.append(threads_of(session))
        return "done" if threads[1:] else exhaust(session)

    assert workspace.reading(work) == "done"
    assert threads[1:] == [1]
    assert workspace.reading(threads_of) == threads[0]


def test_work_that_never_fits_is_tried_twice_and_says_why(workspace):
    tries = []
    with pytest.raises(duckdb.OutOfMemoryException) as raised:
        workspace.reading(lambda session: (tries.append(1), exhaust(session)))
    assert len(tries) == 2
    assert all(words in describe_failure(raised.value) for words in ("PUSULA_MEMORY_MB", "16.0 MiB"))
