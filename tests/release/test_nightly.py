import json
import subprocess


def test_a_passing_night_is_published_and_the_next_has_nothing_to_do(tank_project):
    first = tank_project.shiptank("nightly", "--date", "2026-12-25", "--json")

    assert first.json["version"] == "20261225.1"
    assert set(first.results().values()) == {("pass", None)}
    pointer = json.loads(tank_project.read("published/nightly.json"))
    assert pointer == {"format": 1, "version": "20261225.1"}
    release = tank_project.published / "releases/20261225.1"
    subprocess.run(["shasum", "-a", "256", "-c", "SHA256SUMS"], cwd=release, check=True)

    assert "UNCHANGED since 20261225.1" in tank_project.shiptank("nightly").stdout


def test_a_project_with_no_tank_gates_on_its_installed_check(plain_project):
    outcome = plain_project.shiptank("nightly", "--json")

    assert outcome.json["published"] == ["published"]
    assert {"smoke": "pass"}.items() <= {
        c["name"]: c["status"] for c in outcome.json["checks"]
    }.items()
