import pytest

from tests.support.projects import TinyProject
from tests.support.versions import write_version

pytestmark = pytest.mark.fast

SCM = '[build-system]\nrequires = ["setuptools-scm"]\n[project]\nname = "my-lib"\n'
HATCH = '[build-system]\nrequires = ["hatch-vcs"]\nbuild-backend = "hatchling.build"\n'
TABLE = SCM + "[tool.setuptools_scm]\n"
PDM = "[tool.pdm.version]\nsource = 'scm'\n"
FOR_ALL = "SETUPTOOLS_SCM_PRETEND_VERSION"
FOR_LIB = f"{FOR_ALL}_FOR_MY_LIB"


@pytest.mark.parametrize(
    ("path", "pyproject", "variables"),
    [
        (".", 'project.version = "1"', []),
        (".", SCM, []),
        (".", HATCH, []),
        (".", TABLE + "tag_regex = '^v(?P<version>.+)$'", []),
        (".", TABLE + "tag_regex = '^lib-(?P<version>.+)$'", [FOR_LIB]),
        (".", TABLE + "tag_regex = '^v(?P<version>[0-9.]+)'", [FOR_LIB]),
        (".", TABLE + "git_describe_command = 'git describe --match lib-*'", [FOR_LIB]),
        (".", TABLE + "git_describe_command = ['git', 'describe', '--match', 'v*']", []),
        ("py", TABLE + "root = '..'", []),
        ("py", SCM, [FOR_LIB]),
        ("py", HATCH, [FOR_ALL]),
        (".", PDM, []),
        (".", PDM + "tag_filter = 'lib/*'", ["PDM_BUILD_SCM_VERSION"]),
        (".", "[tool.poetry-dynamic-versioning]\nenable = true", []),
        (".", "[tool.uv-dynamic-versioning]\ndirty = true", ["UV_DYNAMIC_VERSIONING_BYPASS"]),
    ],
)
def test_a_tool_gets_its_variable_only_where_the_tag_will_not_do(
    tmp_path, path, pyproject, variables
):
    TinyProject.of(tmp_path, {f"{path}/pyproject.toml": pyproject})
    wanted = dict.fromkeys(["SHIPTANK_VERSION", *variables], "2.0rc1")

    assert write_version(tmp_path, "2.0rc1", {"paths": [path]}).variables_by_path()[path] == wanted
    assert write_version(tmp_path, "2.0rc1", {"command": "make"}).variables() == wanted


def test_no_edit_in_the_clone_makes_its_tag_dirty(tmp_path):
    files = {"py/pyproject.toml": SCM, "py/VERSION": "1.0", "CMakeLists.txt": ""}
    project = TinyProject.of(tmp_path, files)

    write_version(tmp_path / "py", "2.0", write=["VERSION"])
    project.write({"CMakeLists.txt": "edited by the build"})

    assert project.read("py/VERSION") == "2.0"
    assert project.git("describe", "--dirty") == "v2.0"


@pytest.mark.parametrize(
    ("name", "kept", "dropped"),
    [
        ("setup.cfg", "[a]\ntag_build = a\n[egg_info]\negg_base = b\n", "tag_build = dev\n"),
        ("setup.cfg", "[egg_info]\n", "tag-build: .dev\ntag_date = 1"),
        ("pyproject.toml", "[tool.distutils.egg_info]\n", 'tag-build = "dev"\n'),
    ],
)
def test_setuptools_appends_nothing_to_the_version(tmp_path, name, kept, dropped):
    (tmp_path / name).write_text(kept + dropped)

    write_version(tmp_path, "2.0")

    assert (tmp_path / name).read_text() == kept
