"""No change starts outside its windows, in a freeze, or while an invalid policy stops it."""

from sizing_api import names
from tests.simulation.checker import objects
from tests.simulation.checker.delay import must_reread
from tests.simulation.checker.findings import Excuse, Violation


def check(history, changes):
    for change in changes:
        write = change.write
        overridden = objects.pin(write.before, names.OVERRIDE, write.sent) == change.new
        begun = not change.is_resize and change.slot and change.slot["kind"] == "resize"
        known = objects.config_at(write.by.told, write.sent)
        if not (change.claim and known) or begun or change.is_repair:
            continue
        if overridden and change.is_resize:
            continue
        if rule := _stopped_by(change, known, known.policy):
            yield Violation(rule, write.at, write.key, f"{change}: the policy stops it")
        elif rule := _stopped_by(change, known, objects.policy_at(history.server, write.at)):
            times = history.server.times(change.claim.sent, write.at)
            policies = (objects.policy_at(history.server, at) for at in times)
            if not all(_stopped_by(change, known, policy) for policy in policies):
                yield Excuse.IN_FLIGHT
            elif must_reread(change, known):
                yield Violation(rule, write.at, write.key, f"{change}: the policy was not read")
            else:
                yield Excuse.STALE_WATCH


def _stopped_by(change, config, policy):
    kind = "Shrink" if config.shrinks(change.old, change.new) else "Growth"
    kind = kind if change.is_resize else "EffectsUpdate"
    if not policy.valid and (kind != "Growth" or change.slot.get("rule") == "Load"):
        return "invalid policy"
    return policy.stops(kind, change.write.before, change.write.sent)
