import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system import secrets
from tank.system.masked_log import MaskedStream

pytestmark = pytest.mark.fast

SECRET = secrets.register("streamed-sécret")
KEY = "-----BEGIN PRIVATE KEY-----\n" + f"{'QUJD' * 16}\n" * 3 + "-----END PRIVATE KEY-----\n"
OUTPUT = f"one {SECRET}\r{KEY}GET https://host/?token=abcdef\nlast {SECRET}"


def logged(pieces):
    log = io.StringIO()
    stream = MaskedStream(log)
    for piece in pieces:
        stream.add(piece)
    end = stream.finish()
    return log.getvalue(), end


@given(st.sets(st.integers(0, len(OUTPUT.encode()))))
def test_output_is_masked_alike_wherever_it_is_cut(cuts):
    data, starts = OUTPUT.encode(), [0, *sorted(cuts)]
    log, end = logged(data[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True))

    assert log == end == secrets.mask(OUTPUT)
    assert SECRET not in log and "QUJD" not in log and "abcdef" not in log


def test_a_line_without_end_is_written_whole_and_only_its_end_is_kept():
    half = b"x" * 2**20 + SECRET.encode()[:5]

    log, end = logged([half, SECRET.encode()[5:]] * 3)

    assert log == ("x" * 2**20 + "***") * 3
    assert end == log[-(2**20) :]
