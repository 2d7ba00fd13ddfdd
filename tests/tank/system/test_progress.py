import io
import sys

import pytest

from tank.system.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.fast
def test_counts_that_overlap_share_one_display_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    progress = Progress()

    with progress.counting("iree/cpu", 2) as first:
        with progress.counting("shark/cpu", 3) as second:
            second(3)
        first(2)

    assert sys.stderr is terminal
    assert terminal.getvalue().count("\x1b[?25l") == 1  # A display hides the cursor as it starts.
    last_frame = terminal.getvalue().rpartition("iree/cpu")[2]
    assert "2/2" in last_frame
    assert "3/3" in last_frame
