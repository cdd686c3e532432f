from pusula.data.engine.breakdowns.segments import group_users


def grouped(logs, values, arms=None):
    users = logs.population(arms or [0] * len(values), value=values)
    return group_users(users, f"(SELECT number, value FROM {users.table})")


def test_a_missing_value_and_the_word_for_one_are_one_group(logs):
    found = grouped(logs, ["it's", "it's", None, "(unknown)"], arms=[0, 1, 1, 1])
    assert found.sizes == {("it's", 0, "a"): 1, ("it's", 0, "b"): 1, ("(unknown)", 0, "b"): 2}


def test_values_past_the_twenty_commonest_are_joined(logs):
    # zz has the most users, and of the 21 that tie after it the first 19 stay.
    found = grouped(logs, ["zz", "zz", *(f"v{n:02}" for n in range(1, 22))])
    assert found.sizes["(other)", 0, "a"] == 2
    assert found.labels_of(["zz", "v19", "v20", None]) == ["zz", "v19", "(other)", "(unknown)"]
