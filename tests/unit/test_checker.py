"""The integration tests' checker must be able to fail."""

import pytest

from sizing.sandbox.samples import condition, config_spec
from sizing_api import names
from sizing_api.times import format_time
from tests.integration.checker import Checker
from tests.integration.history import Change


def violations(*steps):
    """Each step is a time, a cluster, and its new node count or size."""
    spec = config_spec("10s", "0s", limit=1, window="100s")
    made = [(1, "ClusterSizingConfiguration", {"metadata": {"name": "cluster"}, "spec": spec})]
    start = [(1, name, what) for name in "ab" for what in (1, "small")]
    for at, name, what, *dated in (*start, *steps):
        found = {"metadata": {"name": name, "uid": name}, "spec": {}}
        if isinstance(what, int):
            made.append((at, "NodePool", found | {"spec": {"clusterName": name, "replicas": what}}))
        else:
            stamp = format_time(dated[0] if dated else at)
            computed = condition(names.COMPUTED, True, what, lastTransitionTime=stamp)
            made.append((at, "HostedCluster", found | {"status": {"conditions": [computed]}}))
    changes = [Change(n, at, kind, False, found) for n, (at, kind, found) in enumerate(made)]
    return Checker(changes).violations


def test_a_good_history_passes():
    assert violations((10, "a", 50), (10, "b", 50), (20, "a", "medium"), (120, "b", "medium")) == []


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(10, "a", 50), (15, "a", "medium")], "early"),
        ([(10, "a", 50), (12, "a", 1), (50, "a", 50), (51, "a", "medium")], "early"),
        (
            [(10, "a", 50), (10, "b", 50), (20, "a", "medium"), (119, "b", "medium")],
            "over the limit",
        ),
        ([(10, "a", 50), (20, "a", "medium"), (200, "a", "medium")], "repeated"),
        ([(10, "a", 50), (20, "a", "medium"), (200, "a", "small")], "no need"),
        ([(10, "a", 50), (200, "a", "medium", 20)], "not dated when it happened"),
    ],
)
def test_a_bad_history_fails(steps, expected):
    (violation,) = violations(*steps)
    assert expected in violation
