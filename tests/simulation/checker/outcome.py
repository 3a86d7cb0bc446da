"""Once inputs and faults stop, the fleet gets where it should, in time, and all goes quiet."""

from sizing_api import names
from tests.simulation.checker import halts, objects
from tests.simulation.checker.findings import Violation
from tests.simulation.history import CLUSTER, LEDGER, LEDGER_KEY, WORKLOAD, workload_key

# For the longest timed pin or pause, and then the longest back-off.
_SLACK_SECONDS = 90 + 60
_HALT_AFTER_SECONDS = 300
_SLOWEST_PODS_SECONDS = 310
_LOAD_AND_FREEZE_SECONDS = 800
_DAY = 24 * 3600


def check_convergence(history, changes):
    config, clusters = objects.config_at(history.server), history.server.all(CLUSTER)
    for key, cluster in clusters.items():
        if config and not objects.is_skipped(cluster, history.ended):
            for wrong in _unfinished(history, key, cluster, config):
                yield Violation("convergence", history.ended, key, wrong)


def _unfinished(history, key, cluster, config):
    end, fleet = history.ended, history.server.all(CLUSTER).values()
    size, held = objects.size_of(cluster), config.held or objects.is_held(cluster)
    nodes = objects.count_nodes(history.server, key, end)
    target = objects.target(cluster, size, nodes, config, end)
    by_count = target == config.size_for(nodes or 0) and not config.shrinks(size, target)
    waits = held or not (config.policy.valid or by_count)
    may_stay = size and waits and objects.pin(cluster, names.OVERRIDE, end) != target
    if size != target and not may_stay and not _would_harm(history, key, target, config):
        yield f"it is {size}, and should be {target}"
    if objects.label_of(cluster) != size:
        yield f"it is {size}, but labelled {objects.label_of(cluster)}"
    for type_ in (names.REQUIRED, names.PENDING):
        if objects.is_true(cluster, type_) != (size != target):
            yield f"it is {size} with the target {target}, but {type_} says otherwise"
    applied = objects.condition(cluster, names.EFFECTS_APPLIED)
    # To undo a request that the size doesn't set, the earlier one is written out.
    undone = (
        not config.memory(size) and None in objects.record_of(cluster).get("standsFor", {}).values()
    )
    if (
        size in config.effects
        and objects.effects_of(cluster) != config.effects[size]
        and not undone
    ):
        unhealthy = sum(map(objects.is_unhealthy, fleet))
        two_unhealthy = applied.get("reason") == "RolloutHalted" and unhealthy >= 2
        stopped = halts.is_halted(history, size) or _would_harm(history, key, size, config)
        if config.policy.valid and not (held or two_unhealthy or stopped):
            yield f"its effects are {objects.effects_of(cluster)}, not those of {size}"
    elif size in config.effects and applied.get("status") == "False":
        yield f"it has its effects, but {names.EFFECTS_APPLIED} is False"
    workload = history.server.get(WORKLOAD, workload_key(key))
    if workload and objects.is_ready(workload) and objects.shows_it_was_up(cluster):
        stage = objects.condition(cluster, names.ROLLED_OUT).get("reason")
        if stage not in ("AsExpected", "RolledBack"):
            yield f"its pods are ready, but {names.ROLLED_OUT} says {stage}"


def _would_harm(history, key, size, config):
    """Whether the size's effects have failed on it, fit on no node, or have no cluster to try."""
    server = history.server
    uid, workload = (
        objects.uid_of(server.get(CLUSTER, key)),
        server.get(WORKLOAD, workload_key(key)),
    )
    outcomes = [o for o in objects.outcomes_in(server.get(LEDGER, LEDGER_KEY)) if o["size"] == size]
    failed = any(f["uid"] == uid for each in outcomes for f in each.get("failures", ()))
    too_large = objects.is_too_large(server, config.memory(size) or 0, workload, history.ended)
    return failed or too_large or _trial_cannot_pass_to(history, key, size, config)


def _trial_cannot_pass_to(history, key, size, config):
    """An unhealthy cluster can't end its trial, and passes it only to a healthy one."""
    clusters = history.server.all(CLUSTER)
    outcomes = objects.outcomes_in(history.server.get(LEDGER, LEDGER_KEY))
    good = {(each["size"], each["digest"]) for each in outcomes if each.get("goodAt")}
    return objects.is_unhealthy(clusters[key]) and any(
        other_key != key
        and objects.is_unhealthy(other)
        and (rollout := objects.rollout_of(other)).get("trial")
        and (objects.size_of(other), objects.effects_of(other)) == (size, config.effects.get(size))
        and (size, rollout["digest"]) not in good
        for other_key, other in clusters.items()
    )


def _waiting_for_trials(history, config):
    return {
        key
        for key, cluster in history.server.all(CLUSTER).items()
        for size in (
            objects.size_of(cluster),
            objects.condition(cluster, names.REQUIRED).get("reason"),
        )
        if _trial_cannot_pass_to(history, key, size, config)
    }


def check_silence(history, changes):
    deadline, clusters = history.calm_from + _SLACK_SECONDS, history.server.all(CLUSTER).values()
    features = history.features
    if config := objects.config_at(history.server):
        # A cluster may need new effects, a step to its minimum and a resize.
        windows = 1 + -(-3 * len(clusters) // config.limit)
        deadline += max(config.increase, config.decrease) + windows * config.window
    if any(map(objects.is_unhealthy, clusters)):
        deadline += _HALT_AFTER_SECONDS
    if config and any(features):
        # Each of those may wait for a window, stall, be rolled back, and soak or fail late.
        policy = config.policy
        each = 2 * policy.deadline + policy.soak + _HALT_AFTER_SECONDS + _SLOWEST_PODS_SECONDS
        each += _DAY if policy.windows else 0
        deadline += _LOAD_AND_FREEZE_SECONDS + 3 * len(clusters) * each
    last = history.last_request
    if config and config.policy.windows and (waiting := _waiting_for_trials(history, config)):
        # Their reason changes each time that a window opens or closes.
        last = max(write.sent for write in history.writes if write.key not in waiting)
    if last > deadline:
        yield Violation("silence", last, None, f"a request {last - deadline:.0f}s too late")


def check_forecast(history, changes):
    if history.forecast:
        made, steps = history.forecast
        happened = [
            (int(c.write.at), c.write.key, c.old, c.new)
            for c in changes
            if c.write.at > made and c.first is c.write
        ]
        if difference := sorted(set(steps) ^ set(happened)):
            at, key, old, new = step = difference[0]
            what = "was forecast, but didn't happen" if step in steps else "was not forecast"
            yield Violation("forecast", at, None, f"{key.name}, {old} to {new} {what}")
