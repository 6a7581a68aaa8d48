"""The chart's switch for the live rebalancer."""

import pytest

from berth.planning.rebalance.policy import Policy, Reason, Rebalancing, read_rebalancing
from tests.integration.chart.helm import HelmError, only, render, rights


def flags(objects, name):
    [container] = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    return [each.partition("=")[2] for each in container["args"] if each.startswith(f"{name}=")]


def test_rebalancing_and_the_right_to_evict_come_together_and_are_off_by_default():
    options = {"reasons": "taint, bunched", "min-age": "1h", "max-moves": 5}
    off, on = render(), render(values={"rebalance": {"enabled": True, "options": options}})
    assert not flags(off, "--rebalance-every")
    added = rights(only(on, "ClusterRole", "scheduler")) - rights(
        only(off, "ClusterRole", "scheduler")
    )
    assert added == {("create", "", "pods/eviction")}
    [every] = flags(on, "--rebalance-every")
    policy = Policy(frozenset({Reason.TAINT, Reason.BUNCHED}), min_age=3600, max_moves=5)
    assert read_rebalancing(every, flags(on, "--rebalance-option")) == Rebalancing(600, policy)


@pytest.mark.parametrize("options", [{"minAge": "1h"}, {"reasons": "taints"}, {"min-age": 5}])
def test_a_mistaken_option_fails_the_install(options):
    with pytest.raises(HelmError, match="rebalance"):
        render(values={"rebalance": {"enabled": True, "options": options}})
