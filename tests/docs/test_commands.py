"""Every command in the manual's shell blocks is typed into a shell, in the page's order."""

import contextlib
import importlib
import re

import pytest

from tests.support.manual import CHECKOUT, PAGES, commands, name_of
from tests.support.reader import Reader, project_with_history
from tests.support.scenes import SCENES

# These need the real starter, so the test that has one types them.
ELSEWHERE = CHECKOUT / "tests/release/commands/init/test_new_project.py"
THIS_VERY_RUN = "build_tools/test.sh"
BENCHMARK = re.compile(r"python -m (build_tools\.benchmarks\.\w+)")


def typed_here(page):
    elsewhere = ELSEWHERE.read_text()
    return [
        command
        for command in commands(page)
        if command != THIS_VERY_RUN
        and not BENCHMARK.match(command)
        and repr(command).replace("'", '"') not in elsewhere.replace("'", '"')
    ]


@pytest.fixture(scope="module")
def seasoned(tmp_path_factory):
    return project_with_history(tmp_path_factory.mktemp("reader") / "project")


@pytest.mark.parametrize("page", [page for page in PAGES if typed_here(page)], ids=name_of)
def test_the_commands_of_a_page_work_as_typed(page, seasoned, tmp_path):
    reader, waiting = Reader(seasoned.copy_to(tmp_path / "project")), typed_here(page)
    arrange = SCENES.get(name_of(page), lambda *_: contextlib.nullcontext())
    with arrange(reader, waiting):
        for command in waiting:
            reader.types(command)


@pytest.mark.parametrize(
    "module", [found[1] for page in PAGES for c in commands(page) if (found := BENCHMARK.match(c))]
)
def test_a_benchmark_which_is_too_long_to_run_here_at_least_loads(module):
    assert callable(importlib.import_module(module).main)
