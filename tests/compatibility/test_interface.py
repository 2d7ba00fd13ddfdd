import pytest

from tests.compatibility.interface import interface

pytestmark = pytest.mark.fast


def test_no_released_command_flag_setting_or_hook_is_missing(release):
    released = (release / "interface.txt").read_text().splitlines()

    assert sorted(set(released) - set(interface())) == []
