"""Gathers the vectors and results that a query is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from release.commands.sweep.catalog import Choice, full_id
from release.project.run import Run
from release.steps import gate
from tank.history.details import excerpts
from tank.model.verdict import Scope
from tank.sources.sweeps.results import KIND, VectorResult, place_and_label, results_in
from tank.sources.sweeps.stores.base import VectorStore
from tank.sources.sweeps.vectors import Vector, VectorGroup, vector_id
from tank.system.errors import InputError


@dataclass(frozen=True)
class Found:
    vectors: dict[tuple[VectorGroup, str], Vector]  # By place and id.
    results: list[VectorResult]

    def only(self, ids: Sequence[str]) -> "Found":
        known = [id_ for _, id_ in self.vectors]
        chosen = {full_id("vector", start, known) for start in ids} or set(known)
        vectors = {key: vector for key, vector in self.vectors.items() if vector.id in chosen}
        return Found(vectors, [result for result in self.results if result.vector in chosen])

    def only_result(self, start: str) -> "Found":
        chosen = full_id("result", start, (result.id for result in self.results))
        result = next(result for result in self.results if result.id == chosen)
        key = result.place, result.vector
        return Found({key: self.vectors[key]}, [result])

    def current(self) -> "Found":
        vectors = {key: vector for key, vector in self.vectors.items() if not vector.archived}
        return Found(vectors, [r for r in self.results if (r.place, r.vector) in vectors])

    def latest(self) -> "Found":
        """One result for each vector and lane."""
        in_order = sorted(self.results, key=lambda result: result.at)
        return replace(self, results=[*{(r.place, r.vector, r.lane): r for r in in_order}.values()])


def in_store(store: VectorStore, tag: str, choice: Choice) -> Found:
    if not (places := [heading.place for heading in store.headings()]):
        raise InputError(
            f'{store.address} has no vectors under the tag "{tag}". Run `shiptank sweep '
            "generate`, name another --tag, or ask about a nightly with --run VERSION."
        )
    choice.check(places)
    places = [place for place in places if choice.has(place)]
    return Found(
        {(place, vector.id): vector for place in places for vector in store.vectors(place)},
        [result for place in places for result in store.results(place)],
    )


def in_run(run: Run, choice: Choice, *, logs: bool) -> Found:
    plan, evidence, vectors = run.plan, run.evidence(), {}
    if not (cases := [case for case in plan.cases if case.kind == KIND]):
        raise InputError(f"the run {plan.version} has no sweeps. Name another.")
    for case in cases:
        (place, label), arguments = place_and_label(case), case.spec["arguments"]
        vector = Vector(vector_id(place.module, arguments), label, arguments, case.skip)
        vectors[place, vector.id] = vector
    choice.check({place for place, _ in vectors})
    lanes = tuple(dict.fromkeys(result.lane for result in evidence.results))
    scope = Scope((), lanes, frozenset(case.id for case in cases))
    results = results_in(gate.review(plan, evidence, scope, run.waivers()))
    return Found(
        {key: vector for key, vector in vectors.items() if choice.has(key[0])},
        [r.with_(log=_log(run, r.log) if logs else "") for r in results if choice.has(r.place)],
    )


def _log(run: Run, name: str) -> str:
    found = excerpts(run.folder, [name], []) if name else {}
    return found[name].text if found else ""
