"""What the tests of rollouts share."""

import json
from itertools import groupby

from sizing.sandbox.samples import api_server_memory, conditions_of
from sizing_api import kinds, names
from sizing_api.key import Key
from tests.integration.world import LEDGER

POLICY = Key("", names.POLICY_NAME)
MEMORY = {"small": "3Gi", "medium": "8Gi", "large": "24Gi"}
# Long enough for a good pod on a busy machine.
DEADLINE = "4s"
CRASHES = {"kasGoMemLimit": "1GiB"}
UNCHECKED = {"capacity": {"mode": "None"}}


def request(workload, memory):
    return {"deploymentName": workload, "containerName": workload, "memory": memory}


def sizes(**edits):
    """Each size's effects: its kube-apiserver memory, with these fields laid over it."""
    return {size: api_server_memory(each) | edits.get(size, {}) for size, each in MEMORY.items()}


async def set_policy(world, spec=None, **rollout):
    spec = {"rollout": {"progressDeadline": DEADLINE, "trialSoak": "1s"} | rollout} | (spec or {})
    body = {"metadata": {"name": POLICY.name}, "spec": spec}
    await world.client.apply(kinds.POLICY, body, query={"fieldManager": "test"})


async def running_fleet(world, pods, nodes, *flags, single=False, **config):
    """Clusters c00, c01 and so on, with these node counts, once their pods run their sizes."""
    await pods.add_nodes()
    await world.configure(**{"effects": sizes()} | config)
    controller = await world.start(*flags)
    chosen = [f"c{number:02}" for number in range(len(nodes))]
    for name, count in zip(chosen, nodes, strict=True):
        await pods.add_cluster(name, count, single=single)
    await world.converged()
    await pods.rolled_out(*chosen)
    await reaches(pods, "AsExpected", *chosen)
    pods.forget_restarts()
    return controller


def stage(world, name):
    return world.state(name, names.ROLLED_OUT)[1]


def stages(world, name):
    """The reasons that ClusterSizeRolledOut has had since the cluster first ran its size."""
    versions = world.history.of(kinds.HOSTED_CLUSTER, name)
    found = (conditions_of(each.object).get(names.ROLLED_OUT, {}) for each in versions)
    reasons = [reason for reason, _ in groupby(each.get("reason") for each in found)]
    return reasons[reasons.index("AsExpected") + 1 :]


def message(world, name, type_=names.ROLLED_OUT):
    return world.condition(name, type_)["message"]


async def reaches(pods, reason, *chosen):
    def reached():
        return all(stage(pods.world, name) == reason for name in chosen)

    await pods.until(reached, f"{chosen}: {names.ROLLED_OUT} is {reason}")


async def effects_wait(pods, reason, *chosen):
    def waiting():
        wanted = ("False", reason)
        return all(pods.world.state(name, names.EFFECTS_APPLIED) == wanted for name in chosen)

    await pods.until(waiting, f"{chosen}: effects wait with {reason}")


def halted(world):
    stored = world.history.latest[kinds.CONFIG_MAP.kind, LEDGER.name]["data"]["ledger"]
    outcomes = json.loads(stored).get("effects", ())
    return [each["size"] for each in outcomes if each["haltedAt"] > each["clearedAt"]]


async def states(world):
    _, out, err = await world.sizing("status", "-o", "json")
    assert out, err
    return {each["name"]: each["state"] for each in json.loads(out)["clusters"]}
