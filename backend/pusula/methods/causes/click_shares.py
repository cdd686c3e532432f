"""How many of the clicks went to some kind of item."""

from pusula import phrasing
from pusula.methods.causes.case import ArmPair, Case
from pusula.methods.causes.findings import CauseFinding, Figure, share_above

# A share of clicks is material from here, and is tested against half of it: some turnover of the catalogue is normal.
MATERIAL_SHARE = 0.2


def share_of_clicks(case: Case, arms: ArmPair, what: str, by_chance: float = 0) -> CauseFinding:
    (leader, _), (rival, _) = shares = [share_above(arm, by_chance + MATERIAL_SHARE / 2) for arm in arms]
    share, p = max(shares, key=lambda each: each[0])
    evidence = (
        f"{phrasing.percent(rival)} of the clicks with {case.rival}, and {phrasing.percent(leader)} with "
        f"{case.leader}, went to {what}."
    )
    return CauseFinding(
        evidence=evidence,
        material=case.lead_in_doubt and share >= by_chance + MATERIAL_SHARE,
        p=None if p is None else min(2 * p, 1),
        figures=[
            Figure(f"With {case.rival}", rival),
            Figure(f"With {case.leader}", leader),
            *([Figure("A long tail alone", by_chance)] if by_chance else []),
        ],
        unit="share",
    )
