"""Barriers, traps and hints. Branches and the waiting at a barrier belong to the scheduler."""

import numpy as np

from ..machine import Machine
from ..types import Lanes, spread
from .table import Form, Meaning, entry


def _nothing(form: Form) -> Meaning:
    form.untaken.clear()
    return Meaning([], ["any"] * len(form.instruction.sources), lambda *sources: None)


entry("membar fence nanosleep prefetch prefetchu griddepcontrol")(_nothing)


@entry("createpolicy")
def _cache_policy(form: Form) -> Meaning:
    return Meaning(["b64"], _nothing(form).sources, lambda *sources: np.zeros(1, np.uint64))


@entry("trap")
def _trap(form: Form) -> Meaning:
    def compute(machine: Machine) -> None:
        everyone = np.ones(machine.group.size, bool)
        machine.fault("crash", form.instruction, everyone, "an assert or trap was reached", None)

    return Meaning([], [], compute, True)


@entry("bar barrier")
def _barrier(form: Form) -> Meaning:
    instruction = form.instruction
    form.ignore("cta", "aligned")
    if form.take("warp"):
        form.need("sync")
        return Meaning([], ["b32"], lambda m, mask: m.shared.order_warps(m.group), True)
    votes = form.need("sync", "red") == "red"
    reduction = form.need("popc", "and", "or") if votes else None

    def compute(machine: Machine, barrier: Lanes, *rest: Lanes) -> Lanes:
        if len(rest) > votes and (rest[0] != machine.launch.threads).any():
            raise instruction.unsupported("a barrier for part of a block")
        if not votes:
            return None
        group = machine.group
        present = np.bincount(group.slot)[group.slot]
        if (present != machine.alive[group.slot]).any():
            raise instruction.unsupported("a voting barrier reached along different paths")
        ayes = np.bincount(group.slot, spread(rest[-1], group.size))[group.slot]
        answers = {"and": ayes == present, "or": ayes > 0, "popc": ayes.astype(np.uint32)}
        return answers[str(reduction)]

    counts = ["u32"] * (len(instruction.sources) - votes)
    return Meaning([form.type] * votes, counts + ["pred"] * votes, compute, True)
