"""Each user is assigned to one variant."""

from pusula.methods.definition.design import Design


class AbTest(Design):
    name = "ab"
    label = "A/B test"


DESIGN = AbTest()
