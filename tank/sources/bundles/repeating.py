"""The repeat: a second capture must give the same cases, and placing it must change no file."""

from collections.abc import Mapping, Sequence

from tank.sources.bundles.captures import Captured
from tank.sources.bundles.names import key_of
from tank.sources.bundles.verifying import BundleFault, differences_between


def differing_cases(
    first: Sequence[Captured], second: Sequence[Captured], spelt: Mapping[str, str]
) -> list[BundleFault]:
    """`spelt` has the census's names, by key."""
    old, new = ({case.name: case for case in cases} for cases in (first, second))
    faults = []
    for name in old | new:
        if name in old and name in new:
            what = next(differences_between(old[name].content, new[name].content), None)
        else:
            what = "it is new" if name in new else "it is missing"
        if what:
            faults.append(BundleFault(spelt.get(key_of(name), name), f"captured again, {what}"))
    return faults


def differing_files(before: Mapping[str, str], after: Mapping[str, str]) -> list[BundleFault]:
    """Each has the files' digests, by name."""
    words = {(True, True): "changed", (True, False): "gone", (False, True): "new"}
    return [
        BundleFault(name, f"this file is {words[name in before, name in after]}")
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]
