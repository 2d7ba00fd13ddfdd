"""Files in other tools' formats.

tests/samples/ has small ones, written for these tests. Where the tools' own files are beside the
checkout, the same tests read those too.
"""

from pathlib import Path

OWN = Path(__file__).parents[1] / "samples"
PUBLIC = Path(__file__).parents[3] / "shared/data"


def samples(pattern):
    own = sorted(OWN.glob(pattern))
    assert own, f"{OWN} has no {pattern}"
    return [*own, *sorted(PUBLIC.glob(pattern))]


def if_public(*parameters):
    """A test's further parameters, which name public files."""
    return parameters if PUBLIC.is_dir() else ()


def sample_id(value):
    if not isinstance(value, Path):
        return None
    if value.is_relative_to(OWN):
        return f"own/{value.relative_to(OWN)}"
    return f"public/{value.relative_to(PUBLIC)}"
