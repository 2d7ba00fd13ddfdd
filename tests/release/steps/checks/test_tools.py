import pytest

from release.steps.checks.tools import explaining_conflicts, tools_for
from tank.model.lock import Pin
from tank.model.plan import Check
from tank.system.errors import InputError
from tests.support.wheels import make_wheel

GROUPS = """
[dependency-groups]
base = ["pytest>=8"]
unit_tests = [{include-group = "base"}, "freezegun"]
loop = [{include-group = "loop"}]
"""


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "pyproject.toml").write_text(GROUPS)
    wheels = [make_wheel(tmp_path, head=["Provides-Extra: tests"]), make_wheel(tmp_path, "other")]
    return lambda **asked: tools_for(Check(name="a", when="installed", **asked), tmp_path, wheels)


def test_groups_and_extras_join_what_a_check_requires(tools):
    found = tools(requires=["mock"], groups=["unit-tests"], extras=["Tests"])

    assert found == ["mock", "pytest>=8", "freezegun", "sample[tests]"]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"groups": ["bass"]}, 'Did you mean "base"'),
        ({"groups": ["loop"]}, 'pyproject.toml: the dependency group "loop"'),
        ({"extras": ["test"]}, 'Did you mean "tests"'),
    ],
)
def test_a_list_that_cannot_be_had_is_explained(tools, asked, said):
    with pytest.raises(InputError, match=said):
        tools(**asked)


@pytest.mark.parametrize(("culprit", "said"), [("plug", 'scheme = "dev"'), ("other", "the names")])
def test_a_tool_that_caps_the_projects_version_gets_its_own_remedy(culprit, said):
    ours = [Pin(name="plug", version="20261225.1")]
    with pytest.raises(InputError, match=said), explaining_conflicts(ours):
        raise InputError(f"cannot install:\n  you require {culprit}==20261225.1\nCheck the names.")
