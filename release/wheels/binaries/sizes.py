"""A limit on a wheel's size, and a warning when it grows suddenly."""

from collections.abc import Iterator

from packaging.utils import parse_wheel_filename

from release.wheels.binaries.finding import AuditFinding
from release.wheels.contents import WheelInfo, opened
from tank.model.audit import AuditRules

_SUDDEN_FRACTION = 0.25
_SUDDEN_BYTES = 1_000_000


def size_findings(wheel: WheelInfo, rules: AuditRules) -> Iterator[AuditFinding]:
    size = wheel.path.stat().st_size
    if rules.max_size is not None and size > rules.max_size:
        yield AuditFinding(
            "size",
            wheel.name,
            f"it is {size:,} bytes, over the limit of {rules.max_size:,}; {_largest_file(wheel)}",
            "Make it smaller, or raise `max-wheel-size`",
        )
    for filename, earlier in rules.earlier_sizes.items():
        name, version, _, tags = parse_wheel_filename(filename)
        sudden = size - earlier > max(earlier * _SUDDEN_FRACTION, _SUDDEN_BYTES)
        if sudden and (name, tags) == (wheel.name, wheel.tags):
            grew = f"it grew from {earlier / 1e6:.1f} MB in {version} to {size / 1e6:.1f} MB"
            yield AuditFinding("growth", name, f"{grew}; {_largest_file(wheel)}", blocks=False)


def _largest_file(wheel: WheelInfo) -> str:
    with opened(wheel.path) as archive:
        largest = max(archive.infolist(), key=lambda member: member.compress_size)
    return f"its largest file is {largest.filename}"
