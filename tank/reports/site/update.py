"""Brings a site up to date with the history, writing only what is new.

index.html                       the page, with every night's summary
shiptank-site.json               those summaries, for the next update
data/nights/<digest>.js          one night's cases and logs
data/series/<digest>-<bucket>.js some cases' history over a chunk of nights

A data file is named for the records that it is made from, so one that exists is up to date. The
page is written after them, so an interrupted update leaves the old site whole.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

from tank.history.index import HistoryIndex
from tank.history.store import RecordName
from tank.history.summaries import LEGEND
from tank.reports.site import html_page
from tank.reports.site.contents import CONTENTS, PAGE, Contents, NightSummary
from tank.reports.site.night import EarlierNights, night_data
from tank.reports.site.series import BUCKETS, series_data
from tank.system.files import sha256_bytes, sha256_json
from tank.system.stores.base import Store
from tank.system.stores.transfers import in_parallel

CHUNK = 16  # Nights in a file of series. A new night rewrites only the last chunk.
HORIZON = 30  # Earlier nights that a night's page draws on, so that its cost has a bound.

_LAYOUT = sha256_json([html_page.DATA_FORMAT, LEGEND])  # A new one has every night written again.
_DATA_FILE = re.compile(r"data/(nights/[0-9a-f]{16}|series/[0-9a-f]{16}-\d+)\.js")


@dataclass(frozen=True)
class Updated:
    nights: int
    written: int  # Nights whose data was written.


def update_site(
    index: HistoryIndex, site: Store, name: str, on_version: Callable[[str], None] = lambda _: None
) -> Updated:
    """`name` is the page's heading. `on_version` is called with each version that is written."""
    known = Contents.claim(site).nights
    held = set(filter(_DATA_FILE.fullmatch, site.list("data")))
    entries = [attempts[-1] for attempts in index.runs.values()]
    summaries = {}
    written = 0
    for position, entry in enumerate(entries):
        # One more than the horizon, which tells whether the history goes further back.
        window = entries[max(0, position - HORIZON - 1) : position + 1]
        key = f"data/nights/{_digest(window)}.js"
        if key in held and key in known:
            summaries[key] = known[key]
        else:
            on_version(entry.version)
            summaries[key] = _write_night(index, site, key, window)
            written += 1
    chunks = [entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK)]
    for chunk in chunks:
        if not held.issuperset(_series_keys(chunk)):
            _write_series(index, site, chunk)
    site.put(CONTENTS, Contents(nights=summaries).model_dump_json().encode())
    site.put(PAGE, _page(index, name, summaries, chunks).encode())
    wanted = {*summaries, *(key for chunk in chunks for key in _series_keys(chunk))}
    in_parallel(site.delete, held - wanted)
    return Updated(len(entries), written)


def _digest(entries: list[RecordName]) -> str:
    return sha256_bytes("\n".join([_LAYOUT, *(entry.key for entry in entries)]).encode())[:16]


def _series_prefix(chunk: list[RecordName]) -> str:
    return f"data/series/{_digest(chunk)}-"


def _series_keys(chunk: list[RecordName]) -> list[str]:
    prefix = _series_prefix(chunk)
    return [f"{prefix}{bucket}.js" for bucket in range(BUCKETS)]


def _write_night(
    index: HistoryIndex, site: Store, key: str, window: list[RecordName]
) -> NightSummary:
    entry, *earlier = reversed(window)
    past = EarlierNights(
        [(e.version, index.summary(e)) for e in earlier[:HORIZON]],
        functools.cache(lambda version: index.latencies(index.runs[version][-1])),
        whole=len(earlier) <= HORIZON,
    )
    before = index.read(earlier[0]).inputs if earlier else None
    record = index.read(entry)
    site.put(key, html_page.as_script(night_data(record, index.history.details(entry), past)))
    return NightSummary.of(record, before)


def _write_series(index: HistoryIndex, site: Store, chunk: list[RecordName]) -> None:
    buckets = series_data([(index.summary(entry), index.latencies(entry)) for entry in chunk])
    scripts = (html_page.as_script({"cases": cases}) for cases in buckets)
    in_parallel(lambda file: site.put(*file), zip(_series_keys(chunk), scripts, strict=True))


def _page(
    index: HistoryIndex,
    name: str,
    summaries: dict[str, NightSummary],
    chunks: list[list[RecordName]],
) -> str:
    history = index.history
    published = set(history.finished())
    withdrawn = {withdrawal.inputs.version for withdrawal in history.withdrawals()}
    nights = []
    for key, (version, attempts) in zip(summaries, index.runs.items(), strict=True):
        night = {
            "file": key,
            "version": version,
            "verdict": attempts[-1].verdict,
            "attempts": [[entry.recorded.isoformat(), entry.verdict] for entry in attempts],
            "published": version in published,
            "withdrawn": version in withdrawn,
        }
        nights.append(summaries[key].model_dump() | night)
    series = {"chunk": CHUNK, "buckets": BUCKETS, "files": list(map(_series_prefix, chunks))}
    data = {"name": name, "nights": nights, "baseline": history.baseline(), "series": series}
    return html_page.render(
        data, f"{name} nightlies", report=None, nights=nights[: -HORIZON - 1 : -1]
    )
