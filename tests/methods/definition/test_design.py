from pusula.methods.definition import designs as package
from pusula.methods.definition.design import designs
from tests.extending import added_module
from tests.samples import analyse, check, row, spec_file, traffic

CANARY = """
from pusula.methods.definition.design import Design


class Canary(Design):
    name = "canary"
    label = "Canary"
    only_screens = True

    def dealt_weights(self, weights):
        control, *treatments = weights
        return {control: 2.0 * len(treatments), **dict.fromkeys(treatments, 1.0)}


DESIGN = Canary()
"""


def test_one_module_adds_a_design(pusula):
    """It deals a third of the users to the treatment, and a win only leads to an A/B test."""
    log = traffic(users=900, rates=(0.15, 0.3, 0.15)).replace({"variant": {"c": "a"}})
    assert "'ab' or 'interleaving'" in pusula.refuses("experiment", "apply", spec_file(design="canary"))
    with added_module(package, designs, CANARY):
        analysis = analyse(pusula, log, design="canary", surface="all")
    assert check(analysis, "sample_ratio")["status"] == "ok"
    assert (row(analysis, "ctr")["outcome"], analysis["verdict"]["advice"]) == ("better", "wait")
