import pytest

from tank.history.details import ALL_LOGS, LONGEST_LOG, Details, excerpts
from tank.history.store import History
from tank.system.stores.folder import FolderStore
from tests.support.nights import failing, night

pytestmark = pytest.mark.fast


def test_a_long_log_keeps_its_start_and_its_end(tmp_path):
    (tmp_path / "a.log").write_bytes(b"first error\n" + b"noise \xff\n" * 99_999 + b"SIGSEGV\n")
    kept = excerpts(tmp_path, ["a.log"], [])["a.log"]

    assert kept.text.startswith("first error\n") and kept.text.endswith("SIGSEGV\n")
    assert "bytes left out" in kept.text and not kept.whole
    assert len(kept.text) < LONGEST_LOG + 100


def test_a_log_of_one_long_line_is_not_lost(tmp_path):
    (tmp_path / "a.log").write_text("error: " + "1, " * 99_999 + "the end\n")
    kept = excerpts(tmp_path, ["a.log"], [])["a.log"].text

    assert kept.startswith("error: 1, ") and kept.endswith("the end\n")


def test_the_logs_of_a_night_are_bounded_and_new_failures_come_first(tmp_path):
    names = [f"{k}.log" for k in range(300)]
    for name in names:
        (tmp_path / name).write_text("a line of the log\n" * 1000)
    kept = excerpts(tmp_path, names[200:], names[:200])

    assert kept.keys() >= set(names[200:])
    assert ALL_LOGS * 0.9 < sum(len(log.text) for log in kept.values()) < ALL_LOGS * 1.02


def test_no_part_of_a_secret_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "Z" * 41)
    (tmp_path / "a.log").write_text(f"{secret} " * 9999)

    assert "Z" not in excerpts(tmp_path, ["a.log"], [])["a.log"].text


def test_only_files_within_the_run_are_read(tmp_path):
    (run := tmp_path / "run").mkdir()
    (outside := tmp_path / "private").write_text("private")
    (run / "link.log").symlink_to(outside)

    assert excerpts(run, ["../private", str(outside), "link.log", "gone.log", ".", "\0"], []) == {}


def test_details_stay_with_their_attempt(tmp_path):
    history = History(FolderStore(tmp_path))
    history.add(night(0, [failing("s/a")]), details := Details(commits=("Break it",)))
    history.add(night(0, [failing("s/a")], hours=1), Details())  # The same evidence.
    history.add(night(0, [failing("s/b")], hours=2))

    assert list(map(history.details, history.entries())) == [details, Details()]
