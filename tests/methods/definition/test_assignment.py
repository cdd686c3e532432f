from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pusula.methods.definition import lifecycle
from pusula.methods.definition.assignment import assign
from pusula.methods.definition.revision import Revision, revise
from pusula.methods.definition.spec import ExperimentSpec
from tests.samples import spec

START = datetime(2025, 3, 3, tzinfo=UTC)
NOW = START + timedelta(days=5)
USERS = [f"u{n}" for n in range(300)]

# A new value for every field that holds no weight. A design has weights of its own, and a key names another test.
EDITS = {
    "title": "New",
    "owner": "Search",
    "hypothesis": "More clicks",
    "start": "2025-03-01",
    "end": "2025-04-01",
    "follows": "screen",
    "surface": "home",
    "offline": {"truth": "march"},
    "online": {"metric": "save_rate", "guardrails": ["ctr"]},
    "metrics": {"orders": {"type": "mean", "of": "order"}},
    "exclude": {"dates": ["2025-03-04"]},
    "segments": ["platform"],
    "test": "sequential",
    "cuped": False,
    "alpha": 0.1,
    "sequential_users": 100,
    "allowance_seconds": 0,
}


def defined(weights, **fields):
    variants = [{"name": name, "weight": weight} for name, weight in weights]
    return ExperimentSpec.model_validate(spec(variants=variants, **fields))


def edited(experiment, new, at=NOW, **revision):
    return revise(experiment, new, at, Revision("A correction", **revision))


def variants(experiment):
    return [assign(experiment, user, NOW).variant for user in USERS]


@st.composite
def running(draw):
    """An experiment with up to two ramps behind it, and its present weights."""
    names = "abcd"[: draw(st.integers(2, 4))]
    splits = st.lists(st.sampled_from([0.1, 0.2, 0.7, 1, 3]), min_size=len(names), max_size=len(names))
    experiment = None
    for day, split in enumerate(draw(st.lists(splits, min_size=1, max_size=3))):
        weights = list(zip(names, split, strict=True))
        at = START + timedelta(days=day)
        experiment = (
            edited(experiment, defined(weights), at) if experiment else lifecycle.register(defined(weights), at)
        )
    return experiment, weights


def test_every_field_has_an_edit():
    assert set(ExperimentSpec.model_fields) - set(EDITS) == {"key", "variants", "design", "unit"}


@given(running(), st.data())
def test_no_edit_but_new_weights_moves_a_user(case, data):
    experiment, weights = case
    before, phases = variants(experiment), len(experiment.phases)
    for _ in range(3):
        scale = data.draw(st.sampled_from([1, 100, 1 / 3]))
        unused = data.draw(st.sampled_from([[], [("spare", 0)]]))
        listed = data.draw(st.permutations([*((name, weight * scale) for name, weight in weights), *unused]))
        fields = {name: EDITS[name] for name in data.draw(st.sets(st.sampled_from(sorted(EDITS))))}
        experiment = edited(experiment, defined(listed, **fields))
        assert (variants(experiment), len(experiment.phases)) == (before, phases)


@given(running())
def test_a_new_spelling_keeps_its_users_also_after_a_new_order(case):
    experiment, weights = case
    turned = edited(experiment, defined(weights[::-1]))
    respelt = edited(turned, defined([(name.upper(), weight) for name, weight in weights[::-1]]))
    assert variants(respelt) == [name.upper() for name in variants(experiment)]


@given(running())
def test_a_stop_that_is_taken_back_moves_nobody(case):
    experiment, _ = case
    resumed = lifecycle.resume(lifecycle.stop(experiment, NOW, NOW), "By mistake", NOW)
    assert variants(resumed) == variants(experiment)


@pytest.mark.parametrize("moves_fewest", [True, False])
def test_correcting_when_weights_began_moves_nobody(moves_fewest):
    ramp = defined([("a", 1), ("b", 1), ("c", 1)])
    experiment = edited(lifecycle.register(defined([("a", 8), ("b", 1), ("c", 1)]), START), ramp)
    experiment = replace(experiment, phases=[replace(each, moves_fewest=moves_fewest) for each in experiment.phases])
    assert variants(edited(experiment, ramp, phase_start=NOW - timedelta(days=1))) == variants(experiment)


@pytest.mark.parametrize("left", [[("a", 1), ("c", 1)], [("c", 1), ("b", 1)]])
def test_removing_a_variant_moves_only_its_own_users(left):
    experiment = lifecycle.register(defined([("a", 1), ("b", 1), ("c", 1)]), START)
    moves = zip(variants(experiment), variants(edited(experiment, defined(left))), strict=True)
    assert {old for old, new in moves if old != new} == set("abc") - set(dict(left))
