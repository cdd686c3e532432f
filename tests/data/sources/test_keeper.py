"""Partial results are made once, and never outlast damage, an erasure or their use."""

import os
import time

import pyarrow as pa

from pusula.actions.imports.removal import ErasureRequest, erase_user
from pusula.data.sources.keeper import UNUSED_SECONDS
from tests.samples import event, load_events


def keeper_of(workspace):
    with workspace.copy.lock(), workspace.database.read() as connection:
        return workspace.copy.keeper(connection)


def value(keeper, subject, version, made):
    return keeper.table(subject, version, lambda: pa.table({"n": [made]}))["n"][0].as_py()


def test_a_result_is_made_once_for_each_version(workspace):
    keeper = keeper_of(workspace)
    assert [value(keeper, "a", version, made) for made, version in enumerate([1, 1, 2, 2, 1])] == [0, 0, 2, 2, 4]
    assert value(keeper, "b", 1, 5) == 5
    assert len(list(keeper.folder.iterdir())) == 2


def test_a_damaged_result_is_made_again(workspace):
    keeper = keeper_of(workspace)
    value(keeper, "a", 1, 0)
    (path,) = keeper.folder.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert [value(keeper, "a", 1, made) for made in (1, 2)] == [1, 1]


def test_only_results_in_use_stay(workspace):
    keeper = keeper_of(workspace)
    for subject in "ab":
        value(keeper, subject, 1, 0)
    long_ago = time.time() - UNUSED_SECONDS - 1
    for path in keeper.folder.iterdir():
        os.utime(path, (long_ago, long_ago))
    value(keeper, "a", 1, 1)
    later = keeper_of(workspace)
    assert [value(later, subject, 1, 2) for subject in "ab"] == [0, 2]


def test_nothing_from_before_an_erasure_is_kept_after_it(pusula, workspace):
    load_events(pusula, [event("u1", "click")])
    keeper = keeper_of(workspace)
    value(keeper, "a", 1, 0)
    erase_user(workspace, ErasureRequest(user_id="u1"))
    # An analysis that began before the erasure is still at work.
    assert value(keeper, "b", 1, 1) == 1
    assert not list(keeper.folder.glob("*"))
