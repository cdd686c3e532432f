"""Which tests share a process, which start first and which are quick. It follows from what each test uses."""

import pytest

# Each of these is made once in a process, so the tests that use it go to one process.
_COSTLY = ("spark", "demo", "site", "mariadb")
_PROCESSES = {"serving", "serving_in_a_thread", "visiting", "subprocess"}
_NOT_QUICK = {"spark", "demo", "mariadb", "openid", "postgres", "postgresql", "shared"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if costly := _costly(item):
            item.add_marker(pytest.mark.xdist_group(costly))
    for item in _first_of_each_file(filter(_is_light, items)):
        item.add_marker(pytest.mark.quick)
    items.sort(key=_turn)


def _uses(item):
    """Its fixtures, and its parameters that are words, such as an engine's name."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return {*item.fixturenames, *(each for each in parameters if isinstance(each, str))}


def _costly(item):
    return next((name for name in _COSTLY if name in _uses(item)), None)


def _starts_a_process(item):
    return not _PROCESSES.isdisjoint(item.function.__code__.co_names)


def _is_light(item):
    return _NOT_QUICK.isdisjoint(_uses(item)) and not _starts_a_process(item)


def _first_of_each_file(items):
    firsts = {}
    for item in items:
        firsts.setdefault(item.path, item)
    return firsts.values()


def _turn(item):
    """Long tests start first, so that no core is idle at the end."""
    if costly := _costly(item):
        # Executors need the environment that their Java process was started with.
        return 0, _COSTLY.index(costly), "two_executors" not in item.fixturenames
    # A file that shares a home goes to one process as a whole, so it is long too.
    return 1, not (_starts_a_process(item) or item.get_closest_marker("xdist_group"))
