from pusula.data.engine.sums.partials import periods


def test_periods_cover_every_number_once_and_are_few():
    for first, last in ((0, 0), (-9, 5), (-9, -2), (80_600, 80_601), (80_600, 82_060)):
        found = list(periods(first, last))
        assert sorted(number for period in found for number in period) == list(range(first, last + 1))
        assert len(found) <= 2 + (last - first).bit_length()


def test_as_time_passes_each_number_is_read_again_only_a_few_times():
    first = 80_600
    made = {period for last in range(first, first + 1024) for period in periods(first, last)}
    # Once in each length from 1 to 1,024 at most. Reading everything each time would make it 512 times.
    assert sum(map(len, made)) <= 11 * 1024
