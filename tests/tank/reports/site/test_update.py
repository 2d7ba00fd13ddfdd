import pytest

from tank.history.store import History
from tank.reports.site.series import BUCKETS
from tank.reports.site.update import CHUNK, HORIZON
from tank.system.errors import InputError
from tank.system.files import files_under
from tank.system.stores import open_store
from tests.support.command import shiptank
from tests.support.nights import WatchedStore, failing, night, passing, write_site
from tests.support.stores import service_of


@pytest.fixture
def history(tmp_path):
    return History(WatchedStore(tmp_path / "history"))


@pytest.fixture
def site(tmp_path):
    return WatchedStore(tmp_path / "site")


def add(history, days):
    for day in days:
        history.add(night(day, [passing("s/a", latency_ms=day + 1), failing("s/b")], f"3.{day}"))


def contents(store):
    return {name: path.read_bytes() for name, path in files_under(store.root).items()}


def test_a_new_night_costs_the_same_however_long_the_history(history, site, tmp_path):
    add(history, range(nights := HORIZON + CHUNK + 5))
    write_site(history, site)
    for day, most_read in ((nights, 3), (nights + 1, HORIZON + 3)):
        add(history, [day])
        site.written.clear()
        history.store.opened.clear()

        assert write_site(history, site).written == 1
        assert len(site.written) == BUCKETS + 3
        assert len(history.store.opened) <= most_read
        (tmp_path / "index.sqlite").unlink()  # The second time, as on a fresh runner.


def test_an_updated_site_is_the_same_as_a_new_one(history, site, tmp_path):
    add(history, range(CHUNK - 1))
    write_site(history, site)
    add(history, range(CHUNK - 1, CHUNK + 2))
    write_site(history, site)
    history.add(night(3, [passing("s/b")], hours=999))
    write_site(history, site)
    write_site(history, new := WatchedStore(tmp_path / "new"))

    assert contents(site) == contents(new)


def test_a_bucket_gets_the_same_site_as_a_folder(history, site, tmp_path):
    with service_of("gs", tmp_path) as service:
        bucket = open_store(service.new_store(), tmp_path)
        for day in range(2):
            add(history, [day])
            assert write_site(history, bucket).written == 1
        write_site(history, site)

        assert {key: bucket.read(key) for key in bucket.list()} == contents(site)


@pytest.mark.parametrize("lost", ["data/nights", "data/series", "shiptank-site.json"])
def test_a_damaged_site_is_mended(history, site, lost):
    add(history, range(2))
    write_site(history, site)
    whole = contents(site)
    if lost.endswith(".json"):
        site.put(lost, b"{")
    else:
        site.delete(next(site.list(lost)))
    write_site(history, site)

    assert contents(site) == whole


def test_an_interrupted_update_leaves_the_old_site_whole(history, site, monkeypatch):
    add(history, [0])
    write_site(history, site)
    old, put = contents(site), site.put
    add(history, [1])

    def full(key, content):
        if key.startswith("data/series"):
            raise OSError("the disk is full")
        put(key, content)

    monkeypatch.setattr(site, "put", full)
    with pytest.raises(OSError):
        write_site(history, site)
    assert contents(site).items() >= old.items()


def test_the_files_of_others_are_left_alone(history, site):
    site.put("data/nights/mine.js", b"mine")
    site.put("index.html", b"mine")
    with pytest.raises(InputError, match=r"index\.html is not a shiptank dashboard"):
        write_site(history, site)
    assert set(contents(site).values()) == {b"mine"}

    site.delete("index.html")
    write_site(history, site)
    assert site.read("data/nights/mine.js") == b"mine"


def test_the_command_shows_a_blocked_nights_log_from_the_history_alone(plain_project):
    check = '[[checks]]\nrun = ["python", "-c", "print(6 * 7 * 1001); exit(1)"]\nwhen = "source"\n'
    root = plain_project.root
    settings = (root / "shiptank.toml").read_text()
    plain_project.write({"shiptank.toml": f"{settings}\n{check}"})
    plain_project.commit()
    shiptank("nightly", cwd=root, expect=1)
    (root / ".shiptank/runs").rename(root.with_name("elsewhere"))
    told = shiptank("report", "site", "--json", cwd=root).json

    assert (told["nights"], told["page"]) == (1, str(root / ".shiptank/site/index.html"))
    (data,) = (root / ".shiptank/site/data/nights").iterdir()
    assert '"text":' in data.read_text() and "42042" in data.read_text().partition('"logs":')[2]
    assert shiptank("report", "site", "--json", cwd=root).json["written"] == 0
