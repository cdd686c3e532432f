import pytest
from pytest import approx

from pusula.data.engine.sums.percentiles import QuantileRequest, percentiles


def percentile(logs, share, **amounts):
    users = sorted(set(amounts["number"]))
    table = logs.table(number=users, **{name: [0] * len(users) for name in ("part", "arm", "phase")})
    return percentiles(logs.session, QuantileRequest(logs.table(**amounts), share), table)[0, 0, 0]


@pytest.mark.parametrize(("share", "value", "in_tail"), [(0.25, 10, 1), (0.625, 15, 2), (0.9, 20 + 0.6 * 20, 1)])
def test_it_interpolates_between_events_and_counts_the_users_in_the_thinner_tail(logs, share, value, in_tail):
    # The events are 10, 10, 10, 20 and 40, and the percentile stands 4 · share places after the first.
    found = percentile(logs, share, number=[1, 2, 3], amount=[10.0, 20.0, 40.0], events=[3, 1, 1])
    assert (found.value, found.at_or_below.users, found.at_or_below.nonzero) == (approx(value), 3, in_tail)


def test_the_interval_is_that_of_the_share_mapped_back_through_the_events(logs):
    found = percentile(logs, 0.5, number=range(1000), amount=[float(n) for n in range(1000)], events=[1] * 1000)
    # Half of the users are at or below the median, so the share's variance is 0.25/999. A share s maps to 999·s.
    reach = 999 * 1.96 * (0.25 / 999) ** 0.5
    assert found.interval == approx((499.5 - reach, 499.5 + reach), abs=0.05)
