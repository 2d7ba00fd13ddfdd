import re
from pathlib import Path

import pytest

from build_tools import write_settings_reference

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def test_the_settings_reference_is_current_and_describes_every_setting():
    written = write_settings_reference.render()

    assert "| None |" not in written
    assert write_settings_reference.PAGE.read_text() == written, "run write_settings_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
