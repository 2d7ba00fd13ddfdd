import json
import os
import subprocess
import sys
from importlib.resources import files

import jsonschema
import pytest
from referencing import Registry, Resource

from release.steps.publish import sbom
from tank.model.lock import Lock, Pin
from tests.support.plans import BACKEND, WHEEL, make_plan

pytestmark = pytest.mark.fast

NUMPY = Pin(name="numpy", version="2.0", hashes=tuple(f"sha256:{c * 64}" for c in "123"))
BY_URL = Pin(name="fork", url="https://${TOKEN}@example.org/fork-1+x-py3-none-any.whl")
LOCKS = (
    Lock(python="3.11", wanted=(), pins=(NUMPY, BY_URL)),
    Lock(python="3.12", wanted=(), pins=(NUMPY.with_(version="2.1"), BY_URL)),
)
PLAN = make_plan(backends={"iree": BACKEND.with_(locks=LOCKS)})


def test_it_is_valid_cyclonedx_and_names_the_wheels_and_every_pin():
    bom = json.loads(sbom.render(PLAN, PLAN.backends["iree"]))

    published = {f.name: f for f in files("cyclonedx.schema._res").iterdir() if ".json" in f.name}
    schemas = {name: json.loads(file.read_text()) for name, file in published.items()}
    registry = Registry().with_resources(
        (f"http://cyclonedx.org/schema/{name}", Resource.from_contents(schema))
        for name, schema in schemas.items()
    )
    schema = schemas[f"bom-{bom['specVersion']}.SNAPSHOT.schema.json"]
    jsonschema.Draft7Validator(schema, registry=registry).validate(bom)
    found = {(part["name"], part.get("version")): part for part in bom["components"]}
    assert found.keys() == {("lib", "1"), ("numpy", "2.0"), ("numpy", "2.1"), ("fork", None)}
    assert found["lib", "1"]["hashes"] == [{"alg": "SHA-256", "content": WHEEL.sha256}]


def test_another_process_makes_the_same_bytes_from_the_stored_plan():
    code = (
        "import sys; from release.steps.publish import sbom; from tank.model.plan import Plan\n"
        "plan = Plan.parse(sys.stdin.read(), '')\n"
        "sys.stdout.buffer.write(sbom.render(plan, plan.backends['iree']))"
    )
    env = {**os.environ, "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    again = subprocess.check_output([sys.executable, "-c", code], input=PLAN.encode(), env=env)
    assert again == sbom.render(PLAN, PLAN.backends["iree"])
