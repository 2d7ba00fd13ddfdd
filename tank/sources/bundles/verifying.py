"""Shows that bundles hold what was captured: every case by name, and every byte."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tank.sources.bundles import hipdnn
from tank.sources.bundles.captures import Captured, Census, Content
from tank.sources.bundles.names import key_of
from tank.sources.bundles.payloads import bytes_of
from tank.sources.bundles.programs import Unpacked, parts_of
from tank.sources.bundles.tree import Placed, Traits, program_of, reading
from tank.system.errors import InputError


@dataclass(frozen=True)
class BundleFault:
    case: str
    what: str

    def __str__(self) -> str:
        return f"{self.case}: {self.what}" if self.case else self.what


def by_source(placed: Iterable[Placed]) -> dict[str, list[Placed]]:
    found = defaultdict(list)
    for case in placed:
        if case.source:
            found[key_of(case.source)].append(case)
    return dict(found)


def against_census(census: Census, captured: Sequence[Captured]) -> list[BundleFault]:
    listed = {key_of(name): name for name in census.cases}
    taken = {key_of(case.name): case.name for case in captured}
    return [
        *(
            BundleFault(n, "in the census, but not captured")
            for k, n in listed.items()
            if k not in taken
        ),
        *(
            BundleFault(n, "captured, but not in the census")
            for k, n in taken.items()
            if k not in listed
        ),
    ]


def verify(
    census: Census, captured: Sequence[Captured], placed: Sequence[Placed]
) -> list[BundleFault]:
    faults, homes = against_census(census, captured), by_source(placed)
    spelt = {key_of(name): name for name in census.cases}
    for case in captured:
        key = key_of(case.name)
        name = spelt.get(key, case.name)
        if key not in homes:
            faults.append(BundleFault(name, "captured, but in no bundle"))
        for home in homes.get(key, ()):
            if what := difference(case, home):
                faults.append(BundleFault(name, f"in {home.name}, {what}"))
    return faults


def difference(captured: Captured, placed: Placed) -> str | None:
    """The first thing that the re-expanded case has otherwise than its capture."""
    try:
        with reading("it", ""):
            found = differences_between(captured.content, _expanded(placed, captured))
            return next(found, None) or _other_id(captured, placed)
    except InputError as error:
        return str(error).rstrip(". ")


def _other_id(captured: Captured, placed: Placed) -> str | None:
    """ROCm's own scripts choose other folders, and other ids with them."""
    graph, due = captured.content.graph or {}, captured.case_id
    named_by_us = captured.is_ours or placed.bundle.place.endswith(hipdnn.place_of(graph)[1])
    fits = re.fullmatch(rf"{due}(_\d+)?", placed.entry["id"])
    return f"the id is no longer {due}" if named_by_us and not fits else None


def _expanded(placed: Placed, like: Captured) -> Content:
    # A later hand may add a note to the metadata, but no trait.
    kept = {*like.metadata, *(Traits.model_fields if like.is_ours else ())}
    metadata = {key: value for key, value in placed.entry["metadata"].items() if key in kept}
    if like.content.unpacked is None:
        return Content(metadata, placed.graph())
    bundle = placed.bundle
    return Content(metadata, unpacked=program_of(bundle.template, placed.entry, bundle.tensor))


def differences_between(was: Content, now: Content) -> Iterator[str]:
    yield from _in_json(was.metadata, now.metadata, "metadata")
    yield from _in_json(was.graph, now.graph, "graph")
    old, new = was.unpacked, now.unpacked
    if not (old and new):
        return
    before = old.program.model_dump(mode="json", exclude={"format"})
    after = new.program.model_dump(mode="json", exclude={"format"})
    if before != after:
        yield from _in_bytes(old, new)
        yield from _in_json(before, after, "program")


def _in_bytes(old: Unpacked, new: Unpacked) -> Iterator[str]:
    parts = dict(parts_of(new.program))
    for part, sha256 in parts_of(old.program):
        if parts.get(part, sha256) != sha256:
            was, now = bytes_of(old.contents[sha256]), bytes_of(new.contents[parts[part]])
            unlike = (k for k, (a, b) in enumerate(zip(was, now, strict=False)) if a != b)
            yield f"{part} differs at byte {next(unlike, min(len(was), len(now)))}"


def _in_json(was: Any, now: Any, path: str) -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            if key in was and key in now:
                yield from _in_json(was[key], now[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is {'missing' if key in was else 'new'}"
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for k, (old, new) in enumerate(zip(was, now, strict=True)):
            yield from _in_json(old, new, f"{path}[{k}]")
    elif json.dumps(was) != json.dumps(now):
        yield f"{path} is {json.dumps(now):.60}, and was {json.dumps(was):.60}"
