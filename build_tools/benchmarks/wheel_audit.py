"""The wheel audit's time and peak memory, against installing the same wheel.

    python build_tools/benchmarks/wheel_audit.py WHEEL...

The audit is the whole check: RECORD, the binaries and twine, in a new process. The install is the
one that a night does: uv, with no cache and no dependencies. Each time is the best of --repeat.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from release.wheels.audit import twine_check
from release.wheels.binaries.audit import audit_wheels
from release.wheels.binaries.scan import scan_wheel
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tank.model.audit import AuditRules


def audit(wheel: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        started = time.monotonic()
        twine = pool.submit(twine_check, [wheel])
        scanned = scan_wheel(wheel, Path(scratch))
        outcome = audit_wheels([scanned], AuditRules(), lambda wheel, library: False)
        faults = outcome.faults if twine.result().ok else ["twine check failed"]
        seconds = time.monotonic() - started
    processes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    unit = 1 if sys.platform == "darwin" else 1024
    peak = sum(resource.getrusage(who).ru_maxrss for who in processes) * unit
    return {"seconds": seconds, "peak": peak, "faults": faults, "warnings": outcome.warnings}


def audit_in_new_process(wheel: Path) -> dict:
    command = [sys.executable, __file__, "--child", str(wheel)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def install_seconds(wheel: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        environment = Environment.create(Path(scratch) / "env", find_python())
        started = time.monotonic()
        environment.install_wheels([wheel])
        return time.monotonic() - started


def report(wheel: Path, repeat: int) -> None:
    audits, installs = [], []
    for _ in range(repeat):
        audits.append(audit_in_new_process(wheel))
        installs.append(install_seconds(wheel))
    seconds, install = min(each["seconds"] for each in audits), min(installs)
    peak = max(each["peak"] for each in audits)
    print(f"{wheel.name} ({wheel.stat().st_size / 1e6:.0f} MB)")
    print(f"  audit {seconds:.2f} s, install {install:.2f} s, ratio {seconds / install:.2f}")
    print(f"  peak memory {peak / 1e6:.0f} MB")
    print(f"  {len(audits[0]['faults'])} faults, {len(audits[0]['warnings'])} warnings")
    for line in (*audits[0]["faults"], *audits[0]["warnings"]):
        print(f"    {line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for wheel in map(Path.absolute, arguments.wheels):
        if arguments.child:
            print(json.dumps(audit(wheel)))
        else:
            report(wheel, arguments.repeat)


if __name__ == "__main__":
    main()
