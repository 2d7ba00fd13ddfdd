"""Whose fault a failure is."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from release.commands.repro.experiments import Experiments
from tank.model.result import Attempt, Stage, Status


class Fault(StrEnum):
    PROJECT = "project"
    TOOLCHAIN = "toolchain"
    CASE = "case"


@dataclass(frozen=True)
class Blame:
    fault: Fault
    reason: str
    in_hooks: bool = False  # The engine gets the same model right, when left to itself.
    doubt: str | None = None  # Why the reference does not vouch for the case.

    def __str__(self) -> str:
        places = {
            Fault.PROJECT: "The fault is in the project's own code",
            Fault.TOOLCHAIN: "The fault is in the toolchain",
            Fault.CASE: "The fault seems to be in the case",
        }
        doubt = f" Check the case too, since no reference vouches for it: {self.doubt}."
        return f"{places[self.fault]}: {self.reason}." + (doubt if self.doubt else "")


def blame(trials: Experiments, own_tools: Sequence[str]) -> Blame:
    """`own_tools` are the packages of the toolchain that are the project's own wheels."""
    if trials.lab.hooks_are_the_runtime:
        return _without_an_engine(trials)
    if reason := _against_hooks(trials):
        return Blame(Fault.PROJECT, reason, in_hooks=True)
    if trials.reference_sides_with_engine:
        return Blame(Fault.CASE, "the reference agrees with the engine, not with what is expected")
    reason, doubt = _against_toolchain(trials), trials.flaw_of(trials.reference)
    if own_tools:
        reason = f"it builds {', '.join(own_tools)} itself, and {reason}"
    return Blame(Fault.PROJECT if own_tools else Fault.TOOLCHAIN, reason, doubt=doubt)


def in_words(attempt: Attempt) -> str:
    if attempt.status is Status.PASS:
        return "pass"
    return f"{attempt.status} at {attempt.stage}: {' '.join(attempt.message.split())}"


def _without_an_engine(trials: Experiments) -> Blame:
    if trials.reference_sides_with_engine:
        return Blame(Fault.CASE, "the reference agrees with the hooks, not with what is expected")
    reason = 'with engine = "hooks", the hooks run every stage'
    return Blame(Fault.PROJECT, reason, in_hooks=True, doubt=trials.flaw_of(trials.reference))


def _against_hooks(trials: Experiments) -> str | None:
    if not trials.has_hooks:
        return None
    if trials.reference_repeats_result:
        return "the hooks make a model that gives the same wrong result on the reference"
    passes_alone = trials.without_hooks.status is Status.PASS
    if _same(trials.attempt, trials.without_hooks):
        return None
    if trials.ended_in_hook:
        rest = "the case passes" if passes_alone else f"it is a {in_words(trials.without_hooks)}"
        return f"{_hook_ending(trials.attempt)}. Without the hooks {rest.removesuffix('.')}"
    if flaw := trials.rewriting_flaw:
        return f"the hooks make a model that is wrong on the reference too ({flaw})"
    if passes_alone:
        return "the case passes without the hooks" + _shared_with_engine(trials)
    if trials.rewritten_alone and trials.rewritten_alone.status is Status.PASS:
        return "the model that the hooks make passes, but not with the rest of what they do"
    return None


def _shared_with_engine(trials: Experiments) -> str:
    alone = trials.rewritten_alone
    if alone and alone.status.is_failure and not trials.flaw_of(trials.rewritten_reference):
        name = "IREE" if trials.lab.engine.uses_iree else trials.lab.engine.name
        return (
            f". But the model that they make is right on the reference, so {name} is at fault too"
        )
    return ""


def _against_toolchain(trials: Experiments) -> str:
    if not trials.has_hooks:
        return "the backend has no hooks"
    if _same(trials.attempt, trials.without_hooks):
        return "the case fails in the same way without the hooks"
    if trials.rewritten_alone and not trials.flaw_of(trials.rewritten_reference):
        return "the model that the hooks make is right on the reference, and fails without them"
    return f"without the hooks the case fails too ({in_words(trials.without_hooks)})"


def _hook_ending(attempt: Attempt) -> str:
    verb = {Status.CRASH: "crashed", Status.TIMEOUT: "hung"}.get(attempt.status, "raised an error")
    who = "loading the hooks" if attempt.stage is Stage.SETUP else "a hook"
    return f"{who} {verb}, outside any call to the engine"


def _same(one: Attempt, other: Attempt) -> bool:
    return (one.status, one.stage, one.message) == (other.status, other.stage, other.message)
