"""Health checks on what the variants were dealt to."""

from pusula import phrasing
from pusula.actions.analysis.health.checks import STRAY_SHARE, HealthFinding, unless_accepted, until_accepted
from pusula.actions.analysis.sides.effects import Effects
from pusula.data.engine.users.entrant_sample import Entrants
from pusula.errors import suggestion
from pusula.methods.definition import units
from pusula.methods.stats.dealing import SharedValues, shared_values

# Groups that hold fewer of the users than this cannot change an interval much.
_FEWEST_SHARING = 0.05
_FEWEST_TWINS = 5


def dealt_to_groups(effects: Effects) -> HealthFinding | str:
    """If users were not dealt one by one, their intervals are too narrow, and chance names winners."""
    experiment = effects.inputs.experiment
    unit = experiment.spec.unit
    if not effects.online.enrolment.entries:
        return "No user has entered."
    entrants = effects.online.data.entrants()
    shared = {
        name: shared_values((value, entrants.arms[number]) for number, value in values.items() if value is not None)
        for name, values in entrants.values.items()
        if name != unit and not units.names_what_was_served(name)
    }
    # A team lies within an account, so the property with the fewest groups is the one that was dealt by.
    in_order = sorted(shared, key=lambda name: (shared[name].groups, not units.names_a_unit(name), name))
    for name in (name for name in in_order if _shows_dealing(entrants, name, shared[name])):
        accepted = experiment.accepted_gap
        finding = _ask_for(name, shared[name], unit)
        is_accepted = accepted is not None and "unit" in accepted.checks
        return unless_accepted(finding, accepted, is_covered=True) if is_accepted else finding
    if mixed := sorted(name for name, each in shared.items() if each.can_tell and not each.follow_the_variant):
        return HealthFinding(f"Variants were not dealt by {phrasing.some(mixed)}.")
    if experiment.spec.has_units:
        return f"Needs a property that several {units.plural(unit)} share."
    return "Needs a property that several users share, such as an account's id."


def _shows_dealing(entrants: Entrants, name: str, shared: SharedValues) -> bool:
    """A latency or a nightly build can follow the variant too, but a user does not keep its value."""
    sampled = len(entrants.arms)
    if not shared.follow_the_variant or shared.users / sampled < _FEWEST_SHARING * sampled / entrants.everyone:
        return False
    is_steady = entrants.is_steady(name)
    return units.names_a_unit(name) if is_steady is None else is_steady


def _ask_for(name: str, shared: SharedValues, unit: str) -> HealthFinding:
    many = units.plural(unit)
    return HealthFinding(
        f"Variants seem to be dealt by {name}, and not to single {many}: in {shared.unmixed:,} of {shared.groups:,} "
        f"groups of {many} that share one {name}, all have the same variant.",
        f"Its intervals are too narrow until the experiment names its unit: amend it with unit: {name}. "
        f"If the variant decides {name}, and not the other way round, accept this finding.",
        level="alarm",
        can_be_accepted=True,
    )


def events_without_unit(effects: Effects) -> HealthFinding | str:
    experiment = effects.inputs.experiment
    unit = experiment.spec.unit
    online = effects.online
    unplaced = online.enrolment.unplaced
    if not unplaced:
        return "No user has entered."
    one = units.singular(unit)
    if all(lost == events for lost, events in unplaced.values()):
        return HealthFinding(
            f'No user of this experiment has the property "{unit}", so no {one} has entered.'
            f"{suggestion(unit, online.data.property_names())}",
            f"Correct the experiment's unit. {online.data.property_remedy}",
            withholds_advice=True,
        )
    if fault := _split_by_case(effects) or _without_returns(effects):
        return fault
    used = {kind for name in effects.judged for tally in online.metrics[name].tallies for kind in tally.described_by}
    told = {
        kind: f"{lost:,} of {events:,} {kind}{' events' if online.events else 's'}"
        for kind, (lost, events) in unplaced.items()
        if lost
    }
    if not told:
        return HealthFinding(f"Every {'event' if online.events else 'row'} has its {one}.")
    said = f"{phrasing.some(told.values())} belong to no {one}, and do not count."
    many = [kind for kind, (lost, events) in unplaced.items() if lost > STRAY_SHARE * events]
    advice = f"Log {unit} with {'each of them' if online.events else 'every row'}."
    # An event that only users with one unit can be given makes a metric too low, in ways that may follow the variant.
    if not (online.events and set(many) & (used | {"exposure"})):
        return HealthFinding(said, advice if many else None)
    accepted = experiment.accepted_gap
    is_covered = accepted is not None and "events_without_unit" in accepted.checks
    return until_accepted(
        HealthFinding(said, advice), accepted, "If they are no part of the test", is_covered=is_covered
    )


def _split_by_case(effects: Effects) -> HealthFinding | None:
    """Ids that differ only in case may be different units, but those would not always share a variant."""
    unit = effects.inputs.experiment.spec.unit
    population = effects.online.tallied.population
    twins, alike = population.units.twins(population.session, population.table) if population.units else (0, 0)
    if twins < _FEWEST_TWINS or alike < 0.9 * twins:
        return None
    return HealthFinding(
        f"{units.count(twins, unit)} seem to have two ids that differ only in upper and lower case, and count twice.",
        f"Their intervals are then too narrow. Import the data again with one spelling of each {unit}.",
        withholds_advice=True,
    )


def _without_returns(effects: Effects) -> HealthFinding | None:
    """A user comes back in another session, which may have another variant."""
    online = effects.online
    unit = effects.inputs.experiment.spec.unit
    if online.enrolment.entries.total() <= (online.enrolment.everyone or 0):
        return None
    for name in (name for name in effects.judged if online.metrics[name].numerator.opens):
        return HealthFinding(
            f"{name} cannot be measured by {units.singular(unit)}, since a user who returns is in another one.",
            "Amend the experiment to leave it out. It takes a test by user to measure returns.",
            withholds_advice=True,
        )
    return None
