import re
from pathlib import Path

import pytest

from docs.write_reference import PAGE, reference
from pusula.experiments.metrics import OnlineMetric
from pusula.experiments.spec import ExperimentSpec, Offline, Online
from tests.samples import write

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python docs/write_reference.py"


def test_the_python_example_runs():
    (example,) = blocks("offline.md", "python")
    names = {}
    exec(example, names)
    assert list(names["table"].columns) == ["query_id", "nDCG@10", "MRR"]


def test_the_yaml_examples_apply(pusula):
    experiment, metrics = blocks("experiments.md", "yaml")
    assert "registered" in pusula("experiment", "apply", write("e.yaml", experiment + metrics))
    assert "search_mrr" in pusula("metrics", "apply", write("m.yaml", metrics))


@pytest.mark.parametrize("definition", [ExperimentSpec, Offline, Online, OnlineMetric])
def test_every_field_of_an_experiment_is_documented(definition):
    page = (DOCS / "experiments.md").read_text(encoding="utf-8")
    assert [name for name in definition.model_fields if not re.search(rf"\b{name}\b", page)] == []
