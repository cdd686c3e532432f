import json

import pyarrow as pa
import pytest

from pusula.data.engine.sums.outcomes import tally_outcomes
from pusula.data.engine.window import Window
from pusula.data.store.datasets import Details
from pusula.errors import InputError
from pusula.methods.definition.metrics import BUILT_IN
from tests.data.engine.logs import totals

DETAILS = Details(columns=(("clicks", "metric"), ("impressions", "metric")))


def tallied(logs, rows, metrics=("ctr", "clicks_per_user")):
    table = pa.Table.from_pylist([{"user_id": u, "variant": v, "cells": json.dumps(cells)} for u, v, *cells in rows])
    return tally_outcomes(
        logs.session, table, DETAILS, Window("feed", ["a", "b"], 0, 0, 0), {name: BUILT_IN[name] for name in metrics}
    )


def test_an_empty_cell_leaves_its_user_out_of_only_the_metrics_that_need_it(logs):
    arms = tallied(logs, [("u", "a", 1, 4), ("v", "a", 0, 6), ("w", "a", 5, None)])[1].arms()
    assert (totals(arms["ctr"]["a"]), totals(arms["clicks_per_user"]["a"])) == ((2, 1, 10), (3, 6, 3))


def test_a_user_in_two_variants_is_left_out_and_each_row_with_no_id_is_a_user(logs):
    users = [("both", "a"), ("both", "b"), (None, "a"), (None, "b"), ("stray", "z")]
    found, _ = tallied(logs, [(*each, 1, 1) for each in users])
    assert (found.users("a"), found.users("b"), found.multi_variant, found.unknown_variants) == (1, 1, 1, {"z": 1})


@pytest.mark.parametrize(("metric", "words"), [("click_mrr", "needs events"), ("save_rate", 'needs a column "save"')])
def test_a_metric_that_the_columns_cannot_give_is_refused(logs, metric, words):
    with pytest.raises(InputError, match=f"{words}.* columns: clicks, impressions"):
        tallied(logs, [("u", "a", 1, 4)], [metric])
