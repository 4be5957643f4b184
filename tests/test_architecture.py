"""What `import-linter` cannot see."""

import re

import jaxnn as jn
from jaxnn.models.protocol import FromLogits
from tests.helpers import ROOT


def test_the_loop_names_no_particular_model_cost_rule_or_optimizer():
    def descendants(base):
        return {base.__name__}.union(*map(descendants, base.__subclasses__()))

    names = set().union(*map(descendants, (FromLogits, jn.Cost, jn.StopRule)))
    names = names & {*jn.__all__, "Linear", "Network"} - {"Cost", "StopRule"}
    names |= {"Layer", "newton", "lbfgs", "averaged_adam"}
    assert len(names) > 15
    for path in (ROOT / "jaxnn" / "training" / "loop").glob("*.py"):
        assert names.isdisjoint(re.findall(r"\w+", path.read_text())), path.name
