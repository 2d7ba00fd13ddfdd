"""The gate: a pure function of the plan and the evidence. Only positive evidence passes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from release.steps import gate_parts
from tank.model.case import CaseRef
from tank.model.limits_gate import over_limits, within_limits
from tank.model.plan import Backend, Check, KnownFailure, Plan
from tank.model.result import Lane, Problem, Result, Shard, Status
from tank.model.verdict import (
    BLOCKING,
    Blocked,
    CheckFinding,
    Evidence,
    Finding,
    Outcome,
    PartlyPassed,
    Passed,
    Scope,
    TrackVerdict,
    Verdict,
    Waiver,
)
from tank.system.errors import UnavailableError
from tank.system.text import count, some

# Where several hosts ran one case, the first of these that any of them found is what counts.
_WORST_FIRST = (Outcome.FAILED, Outcome.MISSING, Outcome.KNOWN, Outcome.FLAKY, *Outcome)


def judge(
    plan: Plan,
    evidence: Evidence,
    waivers: Sequence[Waiver] = (),
    unserved: Mapping[Lane, Problem] | None = None,
) -> Passed | Blocked:
    """Judges the whole plan. `unserved` says why lanes were not run, where that is known."""
    cases = frozenset(case.id for case in plan.cases)
    scope = Scope(tuple(plan.backends), plan.lanes, cases, plan.checks)
    part = review(plan, evidence, scope, waivers, unserved)
    reasons = (*part.reasons, *map(_problem, _gaps(plan, evidence, part.findings)))
    reviewed = {track.lane: track.verdict for track in part.tracks}
    tracks = []
    for lane in plan.track_lanes():
        found = reviewed.get(lane) or Verdict(plan, (), (), (), ())
        gaps = map(_problem, _track_gaps(plan, evidence, lane))
        tracks.append(_track(lane, replace(found, reasons=(*found.reasons, *gaps))))
    verdict = Blocked if reasons else Passed
    return verdict(
        plan, part.findings, part.checks, part.waivers, reasons, part.advisories, tuple(tracks)
    )


def review(
    plan: Plan,
    evidence: Evidence,
    scope: Scope,
    waivers: Sequence[Waiver] = (),
    unserved: Mapping[Lane, Problem] | None = None,
) -> PartlyPassed | Blocked:
    """Judges a part of the plan, which can never release it."""
    required = _review(plan, evidence, gate_parts.required_part(plan, scope), waivers, unserved)
    advisory = _review(plan, evidence, gate_parts.advisory_part(plan, scope), waivers, unserved)
    tracks = tuple(
        _track(lane, _review(plan, evidence, part, waivers, unserved))
        for lane, part in gate_parts.track_parts(plan, scope).items()
    )
    reasons, used = list(required.reasons), list(required.waivers)
    findings = [*required.findings, *advisory.findings]
    checks = [*required.checks, *advisory.checks]
    for track in tracks:
        findings += track.verdict.findings
        checks += [check for check in track.verdict.checks if check not in checks]
        used += [waiver for waiver in track.verdict.waivers if waiver not in used]
        if scope.tracks_decide:
            reasons += [reason for reason in track.verdict.reasons if reason not in reasons]
    if not (scope.lanes or scope.checks or reasons or advisory.reasons):
        reasons = [_problem("the selection is empty, so nothing was shown")]
    verdict = Blocked if reasons else PartlyPassed
    return verdict(
        plan, tuple(findings), tuple(checks), tuple(used), tuple(reasons), advisory.reasons, tracks
    )


def _track(lane: Lane, verdict: Verdict) -> TrackVerdict:
    return TrackVerdict(lane, gate_parts.state_of(lane, verdict), verdict)


def _review(
    plan: Plan,
    evidence: Evidence,
    scope: Scope,
    waivers: Sequence[Waiver],
    unserved: Mapping[Lane, Problem] | None,
) -> Verdict:
    backends = [plan.backends[name] for name in scope.backends]
    unbuilt = {backend.name for backend in backends if backend.problem}
    checks = [_check(plan, c, evidence) for c in scope.checks if c.backend not in unbuilt]
    awaited = _awaited_platforms(plan, scope, evidence, checks, unserved or {})
    reasons = [_awaiting(plan, platform) for platform in awaited]
    for each in checks:
        if not (each.passed or each.check.advisory or plan.platform_of(each.check) in awaited):
            reasons.append(_check_reason(each))
    for backend in backends:
        if backend.problem:
            reasons.append(backend.problem)
        reasons += map(_problem, _changed_files(backend, evidence))
    findings: list[Finding] = []
    for lane in scope.lanes:
        if lane.backend in unbuilt:
            continue
        on_lane = list(_findings(plan, lane, evidence, scope, waivers))
        findings += on_lane
        if problem := (unserved or {}).get(lane):
            reasons.append(problem.with_(message=f"{lane}: {problem.message}"))
        elif plan.platform_of(lane) not in awaited:
            reasons += _lane_reasons(plan, lane, on_lane, scope)
    used = {finding.case for finding in findings if finding.outcome is Outcome.WAIVED}
    used.update(name for finding in findings for name in finding.waived_limits)
    return Verdict(
        plan,
        tuple(findings),
        tuple(checks),
        tuple(waiver for waiver in waivers if waiver.case in used),
        tuple(dict.fromkeys(reasons)),
    )


def _awaited_platforms(
    plan: Plan,
    scope: Scope,
    evidence: Evidence,
    checks: Sequence[CheckFinding],
    unserved: Collection[Lane],
) -> list[str]:
    """Those on which nothing has been tried. Each is one reason, in place of many."""
    tried = {*unserved, *(result.lane for result in evidence.results)}
    work = [(plan.platform_of(lane), lane in tried) for lane in scope.lanes]
    for finding in checks:
        work.append((plan.platform_of(finding.check), finding.result is not None))
    begun = {platform for platform, done in work if done}
    return sorted({platform for platform, _ in work if platform} - begun)


def _awaiting(plan: Plan, platform: str) -> Problem:
    return Problem(
        message=f"no host has validated {platform}. On a host of that platform, run "
        f"`shiptank validate --run {plan.version} --platform {platform}`",
        code=UnavailableError.code,
    )


def _findings(
    plan: Plan, lane: Lane, evidence: Evidence, scope: Scope, waivers: Sequence[Waiver]
) -> Iterator[Finding]:
    by_case = defaultdict(list)
    for result in evidence.results:
        if result.lane == lane:
            by_case[result.id].append(result)
    measured = defaultdict(list)
    for latency in evidence.latencies:
        if latency.lane == lane:
            measured[latency.digests].append(latency)
    waived = {waiver.case: waiver.reason for waiver in waivers if waiver.reason.strip()}
    digests, known = plan.digests(lane), plan.expected(lane).failures
    chosen, lost = scope.cases_on(lane), _lost_shards(by_case.values())
    for case in (case for case in plan.cases if case.id in chosen):
        wanted = digests.with_(case=case.fingerprint)
        offered = [r for r in by_case[case.id] if r.compile_only == scope.compile_only]
        found = [_finding(r, known.get(case.id)) for r in offered if r.digests == wanted]
        if reason := plan.skip_reason(lane, case):
            finding = Finding(lane, case.id, Outcome.SKIPPED, note=reason)
        elif found:
            finding = min(found, key=lambda finding: _WORST_FIRST.index(finding.outcome))
        else:
            finding = _absent(lane, case, bool(offered), bool(by_case[case.id]), lost)
        if finding.outcome in (Outcome.PASSED, Outcome.FIXED, Outcome.FLAKY):
            figures = [each.result.last.figures for each in found if each.result]
            finding = within_limits(
                finding, case, plan.benchmarks, figures, measured[wanted], waived
            )
        if finding.outcome in BLOCKING and case.id in waived:
            finding = replace(finding, outcome=Outcome.WAIVED, note=waived[case.id])
        yield finding


def _finding(result: Result, known: KnownFailure | None) -> Finding:
    last, note = result.last, ""
    if result.is_flaky:
        first = result.attempts[0]
        outcome, note = Outcome.FLAKY, f"at first, {first.status} at {first.stage}: {first.message}"
    elif last.status is Status.PASS:
        outcome = Outcome.FIXED if known else Outcome.PASSED
    elif not last.status.is_failure:
        outcome = Outcome.COMPILED if result.only_compiled else Outcome.MISSING
        note = "it was not tried"
    elif known and known.excuses(last.stage):
        outcome, note = Outcome.KNOWN, known.reason
    else:
        outcome, note = Outcome.FAILED, f"it used to get as far as {known.stage}" if known else ""
    return Finding(result.lane, result.id, outcome, result, note)


def _lost_shards(results: Iterable[list[Result]]) -> list[str]:
    seen = {result.shard for result in chain.from_iterable(results) if result.shard}
    wanted = []
    for total in sorted({shard.of for shard in seen}):
        wanted += [Shard(number=number, of=total) for number in range(1, total + 1)]
    return [str(shard) for shard in wanted if shard not in seen]


def _absent(lane: Lane, case: CaseRef, stale: bool, compiled: bool, lost: list[str]) -> Finding:
    note = f"no results have come from shard {some(lost)}" if lost else "it was not run"
    if stale:
        note = "its result is for other wheels, dependencies, hooks, flags or data"
    elif compiled:
        note = "it was compiled with --compile-only, which is not validation"
    return Finding(lane, case.id, Outcome.MISSING, note=note)


def _lane_reasons(plan: Plan, lane: Lane, findings: list[Finding], scope: Scope) -> list[Problem]:
    reasons = []
    if failed := [f.case for f in findings if f.outcome is Outcome.FAILED]:
        reasons.append(_problem(f"{count(len(failed), 'new failure')} on {lane}: {some(failed)}"))
    if slower := [f.case for f in findings if f.outcome is Outcome.SLOWER]:
        reasons.append(
            _problem(f"{count(len(slower), 'confirmed slowdown')} on {lane}: {some(slower)}")
        )
    if over := over_limits(lane, findings):
        reasons.append(_problem(over))
    missing = defaultdict(list)
    for finding in findings:
        if finding.outcome is not Outcome.MISSING:
            continue
        if finding.result and finding.result.last.code != 1:
            last = finding.result.last
            reasons.append(Problem(message=last.message, code=last.code))
        else:
            missing[finding.note].append(finding.case)
    for note, cases in missing.items():
        which = f"{count(len(cases), 'case')} of {len(findings)} on {lane} ({some(cases)})"
        reasons.append(_problem(f"no evidence for {which}: {note}"))
    passed = [f.result for f in findings if f.result and _succeeded(f.result, f.outcome)]
    own = plan.backends[lane.backend].own
    if not scope.cases:
        reasons.append(_problem(f"no case is selected on {lane}, so nothing was shown"))
    elif not passed and not reasons and scope.shard is None:
        reasons.append(_problem(f"no case passed on {lane}, so nothing shows that it works"))
    elif passed and not scope.compile_only and not any({*r.loaded} & {*own} for r in passed):
        reasons.append(
            _problem(
                f"the tank never loaded the code of {' or '.join(own) or 'its wheels'} on {lane}, "
                "so it proves nothing about it. Give the backend `hooks` that import and use it"
            )
        )
    return reasons


def _succeeded(result: Result, outcome: Outcome) -> bool:
    """A case whose slowness is waived has still shown that the wheel works."""
    return result.last.status is Status.PASS or outcome is Outcome.COMPILED


def _check(plan: Plan, check: Check, evidence: Evidence) -> CheckFinding:
    subject = plan.subject(check)
    found = [r for r in evidence.checks if r.id == check.id and r.subject == subject]
    return CheckFinding(check, min(found, key=lambda result: result.passed, default=None))


def _check_reason(finding: CheckFinding) -> Problem:
    name, result = f'the check "{finding.check.id}"', finding.result
    if result is None:
        return _problem(f"{name} has no recorded pass. `shiptank validate` runs it")
    return Problem(message=f"{name} failed: {result.message}", code=result.code)


def _changed_files(backend: Backend, evidence: Evidence) -> Iterator[str]:
    for file in backend.tested_files():
        if file.path not in evidence.files:
            yield f"{file.path} is missing"
        elif evidence.files[file.path] != file.sha256:
            yield f"{file.path} has changed since it was built, so these bytes never passed"


def _gaps(plan: Plan, evidence: Evidence, findings: Sequence[Finding]) -> Iterator[str]:
    """What only the plan as a whole can lack."""
    yield from (fault for fault in evidence.damaged if not gate_parts.is_of_track(plan, fault))
    for suite in plan.suites:
        if not any(case.suite == suite for case in plan.cases):
            yield f'the suite "{suite}" selects no cases. Give it some, or remove it'
    for backend in plan.backends.values():
        if backend.advisory and backend.publish:
            yield f"the advisory backend {backend.name} would be published"
        if not (backend.problem or backend.advisory or backend.name in plan.track_only):
            yield from _missing_evidence(plan, backend, None)
    for finding in findings:
        artifact = finding.result.artifact if finding.result else None
        if artifact and evidence.files.get(artifact.path) != artifact.sha256:
            yield f"{artifact.path}, the imported model of {finding.case}, is missing or changed"


def _track_gaps(plan: Plan, evidence: Evidence, track: Lane) -> Iterator[str]:
    yield from (fault for fault in evidence.damaged if gate_parts.is_of_lane(track, fault))
    backend = plan.backends[track.backend]
    if backend.problem:
        return
    checks = [check for check in plan.checks if not check.advisory]
    work: list[Lane | Check] = [*plan.lanes, *checks]
    if not any((each.backend, each.target) == (track.backend, track.target) for each in work):
        yield (
            f"nothing tests the backend {backend.name} on {track.target}. "
            "Add a suite, or a blocking check with that target"
        )
    elif backend.name in plan.track_only:
        yield from _missing_evidence(plan, backend, track.target)


def _missing_evidence(plan: Plan, backend: Backend, track: str | None) -> Iterator[str]:
    """For the channel's own index, or for one track's. No other track's work counts."""

    def counts(work: Lane | Check) -> bool:
        is_of_other_track = work.target in plan.tracks and work.target != track
        return work.backend == backend.name and not is_of_other_track

    blocking = [check for check in plan.checks if counts(check) and not check.advisory]
    lanes = [lane for lane in plan.lanes if counts(lane)]
    if plan.suites and not lanes:
        yield f"no lane validates the backend {backend.name}"
    if not plan.suites and not any(check.when == "installed" for check in blocking):
        yield (
            f"nothing tests the backend {backend.name}. "
            'Add a suite, or a blocking check with when = "installed"'
        )
    carried = any(plan.is_carried(lane) for lane in plan.lanes if lane.backend == backend.name)
    if plan.promotion:
        carried |= any(check.backend == backend.name for check in plan.promotion.carried_checks)
    if carried and not any(check.when == "promotion" for check in blocking):
        yield f"nothing shows that the wheels of {backend.name} are the nightly's"
    tests = (check for check in blocking if check.when == "installed")
    tested = {*map(plan.platform_of, lanes), *map(plan.platform_of, tests)}
    for platform in backend.platforms:
        if platform and tested and platform not in tested:
            yield (
                f"nothing tests the backend {backend.name} on {platform}. Add a CPU target to "
                '[gate] targets, or a blocking check with when = "installed"'
            )
    if backend.sdists and not any(check.when == "sdist" for check in blocking):
        yield f"nothing shows that the source distributions of {backend.name} build"
    installed = {check.python for check in blocking if check.when == "install"}
    for wheel in backend.wheels:
        if not wheel.audit_only and not installed & {*wheel.pythons}:
            yield (
                f"none of the backend's Pythons here can install {wheel.filename}. "
                "Add its Python to `pythons`, or name it in [gate] audit-only"
            )


def _problem(message: str) -> Problem:
    return Problem(message=message)
