import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.errors import InputError
from tank.system.progress import Progress
from tank.system.text import count

if TYPE_CHECKING:
    from release.commands.sweep.catalog import Catalog, Choice
    from release.commands.sweep.generate import Covering, Shelf
    from release.project.run import Run

_choosing = options.together(
    click.option(
        "--module-name",
        "modules",
        multiple=True,
        metavar="NAME",
        help="Only this module, or folder of them. * matches.",
    ),
    click.option(
        "--suite-name", "names", multiple=True, metavar="NAME", help="Only this suite of each."
    ),
    click.option(
        "--suite", "sources", multiple=True, metavar="NAME", help="Only this suite of the settings."
    ),
)
_vector = click.option("--vector-id", "ids", multiple=True, metavar="ID", help="Only this vector.")
_storing = options.together(
    click.option("--tag", metavar="NAME", help="Whose vectors. By default $USER's."),
    click.option("--explicit", is_flag=True, help="Allow changing the vectors of the tag ci-main."),
    click.option("--elastic", metavar="URL", help="Use this Elasticsearch or OpenSearch."),
)
_covering = options.together(
    click.option(
        "--sample", type=click.IntRange(min=1), metavar="N", help="Generate N of each suite."
    ),
    click.option("--pairwise", is_flag=True, help="Generate enough for every two values to meet."),
    click.option("--seed", type=int, metavar="N", help="For --sample and --pairwise."),
)


@click.group("sweep")
def command() -> None:
    """Generate, run and query operator sweeps."""


@command.command("list")
@_choosing
@answering()
def list_(progress: Progress, **flags: Any) -> Answer:
    """List the modules' suites and their sizes. Expands none."""
    from release.commands.sweep.views import place_json, table

    catalog, rows, documents = _catalog(flags), [], []
    for place, module in catalog.modules.items():
        size, work = module.size(place.suite), "run" if module.calls else "build"
        gated = catalog.sources[place.source].settings.gates(place.suite)
        rows.append((place.source, place.module, place.suite, size, work, "yes" * gated))
        documents.append({**place_json(place), "vectors": size, "defines": work, "gated": gated})
    header = ("suite", "module-name", "suite-name", "vectors", "defines", "gated")
    return Answer(table(header, rows), {"suites": documents})


@command.command("generate")
@_choosing
@_storing
@_covering
@answering()
def generate_(progress: Progress, **flags: Any) -> Answer:
    """Store the modules' vectors, and archive those that are gone."""
    from release.commands.sweep.generate import generate
    from release.commands.sweep.views import place_json, table

    catalog, shelf = _catalog(flags), _shelf(flags)
    store = shelf.open(catalog.project)
    done = list(generate(catalog, shelf, store, _covering_of(flags)))
    counts = [{"vectors": d.vectors, "invalid": d.invalid, **vars(d.change)} for d in done]
    rows = [(str(d.place), *numbers.values()) for d, numbers in zip(done, counts, strict=True)]
    changed = any(any(vars(each.change).values()) for each in done)
    total = count(sum(each.vectors for each in done), "vector")
    closing = f'{total} under the tag "{shelf.tag}" in {store.address}.'
    return Answer(
        f"{table(('suite', *counts[0]), rows)}\n{closing}" + " Nothing changed." * (not changed),
        {
            "tag": shelf.tag,
            "changed": changed,
            "suites": [place_json(d.place) | n for d, n in zip(done, counts, strict=True)],
        },
    )


@command.command("run")
@_choosing
@_vector
@_storing
@_covering
@options.run
@options.choosing_lanes
@options.shard
@options.running
@answering(verdict=True)
def run_(
    progress: Progress,
    which: str | None,
    ids: tuple[str, ...],
    backends: tuple[str, ...],
    targets: tuple[str, ...],
    shard: Any,
    **flags: Any,
) -> Answer:
    """Run the stored vectors on a run's wheels. Exits 1 on a new failure."""
    from release.commands.sweep.cases import cases_of, check_any_valid, generate_if_due
    from release.commands.sweep.run import plan_sweep, run_sweep
    from release.commands.sweep.wheels import run_with_wheels
    from tank.runner.options import Options
    from tank.validate import Selection

    catalog, shelf, covering = _catalog(flags), _shelf(flags), _covering_of(flags)
    project, store = catalog.project, shelf.open(catalog.project)
    if added := generate_if_due(catalog, shelf, store, covering, ids):
        progress.say(f'Generated {count(added, "vector")} under the tag "{shelf.tag}".')
    cases = list(cases_of(catalog, shelf, store, ids, progress))
    check_any_valid(cases)
    base = run_with_wheels(project, which, progress)
    run = plan_sweep(project, base, cases, os.environ.get("TT_SMI_RESET_COMMAND"))
    selection = Selection(backends, targets, shard=shard)
    report = run_sweep(project, run, selection, Options(**flags), store, progress)
    return _with_vectors(Answer.of(report, progress), run, shelf, which)


@command.command("query")
@click.argument("what", type=click.Choice(["summary", "detail", "vector", "result"]))
@_choosing
@_vector
@click.option("--run-id", "--result-id", "result", metavar="ID", help="Only this result.")
@click.option("--all", "everything", is_flag=True, help="Earlier results and archived vectors too.")
@_storing
@click.option("--run", "which", metavar="VERSION", help="Ask about a nightly, and not a tag.")
@answering()
def query(
    progress: Progress,
    what: str,
    ids: tuple[str, ...],
    result: str | None,
    everything: bool,
    which: str | None,
    **flags: Any,
) -> Answer:
    """Show counts and causes, a line for each vector, vectors' values, or results in full."""
    from release.commands.sweep import query, views
    from release.project.project import Project

    choice = _choice(flags)
    if which:
        if flags["tag"] or flags["elastic"]:
            raise InputError("--run reads a run's own folder. Drop --tag and --elastic.")
        run = Project.at(Path.cwd()).open_run(which)
        found = query.in_run(run, choice, logs=what == "result")
    else:
        shelf = _shelf(flags)
        store = shelf.open(None if shelf.elastic is not None else Project.at(Path.cwd()))
        found = query.in_store(store, shelf.tag, choice)
    if result:
        found = found.only_result(result)
    elif not everything:
        found = (found if ids else found.current()).latest()
    return Answer(*views.VIEWS[what](found.only(ids)))


def _choice(flags: dict[str, Any]) -> "Choice":
    from release.commands.sweep.catalog import Choice

    return Choice(flags.pop("sources"), flags.pop("modules"), flags.pop("names"))


def _catalog(flags: dict[str, Any]) -> "Catalog":
    from release.commands.sweep.catalog import Catalog
    from release.project.project import Project

    return Catalog(Project.at(Path.cwd()), _choice(flags))


def _shelf(flags: dict[str, Any]) -> "Shelf":
    from release.commands.sweep.generate import Shelf

    return Shelf.of(flags.pop("tag"), flags.pop("elastic"), flags.pop("explicit"))


def _covering_of(flags: dict[str, Any]) -> "Covering":
    from release.commands.sweep.generate import Covering

    return Covering(flags.pop("sample"), flags.pop("pairwise"), flags.pop("seed"))


def _with_vectors(answer: Answer, run: "Run", shelf: "Shelf", which: str | None) -> Answer:
    from tank.sources.sweeps.vectors import vector_id

    ids = {c.id: vector_id(c.spec["module"], c.spec["arguments"]) for c in run.plan.cases}
    rows = [{**r, "vector": ids[f"{r['suite']}/{r['case']}"]} for r in answer.document["results"]]
    answer = replace(answer, document={**answer.document, "results": rows, "tag": shelf.tag})
    for row in (row for row in rows if row["outcome"] == "new failure"):
        given = {"--module-name": row["case"].partition("/")[0], "--vector-id": row["vector"]}
        given |= {"--backend": row["backend"], "--target": row["target"], "--tag": shelf.tag}
        given |= {"--elastic": shelf.elastic, "--run": which}
        words = [word for flag, value in given.items() if value for word in (flag, value)]
        again = f"Reproduce: shiptank sweep run {shlex.join(words)}"
        return replace(answer, text=f"{answer.text}\n{again}")
    return answer
