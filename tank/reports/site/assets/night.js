function nightView(night, summary, parameters) {
  const rows = rowsOf(night);
  const table = caseTable(night, rows, parameters);
  return [
    summary && neighbours(summary),
    verdictCard(night, summary, table),
    changesCard(night, rows, table),
    tracksCard(night),
    rows.length > 0 && [laneCards(night, rows, table), table.node],
    night.checks.length > 0 && card("Checks", night.checks.map((check) => checkLine(night, check))),
    eventsCard(EVENTS.filter(({ version }) => version === night.version)),
  ];
}

function stoppedView(night) {
  return [
    neighbours(night),
    h("section", { class: "card hero bad" },
      h("h1", {}, h("span", { class: "word" }, "STOPPED"), " ", night.day),
      h("p", { class: "quiet" }, `${moment(started(night))} · The night ended before its verdict.`),
      h("p", { class: "reason" }, night.text)),
  ];
}

function tracksCard(night) {
  const line = ([track, [state, reason]]) => [pill(TRACK_CELLS[state][0], state), h("b", {}, track), " ", reason];
  const tracks = Object.entries(night.tracks);
  return tracks.length > 0 && card("Tracks", fewOf(tracks, line, 20));
}

function neighbours(summary) {
  const place = TIMELINE.indexOf(summary);
  const link = (night, text) => (night ? h("a", { href: address({ night: night.version }) }, text(nameOf(night))) : h("span"));
  return place >= 0 && h("nav", { class: "bar" }, link(TIMELINE[place - 1], (v) => `← ${v}`), link(TIMELINE[place + 1], (v) => `${v} →`));
}

function verdictCard(night, summary, table) {
  const earlier = summary ? summary.attempts.slice(0, -1) : [];
  const closing = night.closing ?? (night.verdict === "blocked" && !summary.published && !fallbackOf(summary) && "Nothing was published.");
  const about = [moment(night.recorded), night.commit && `commit ${night.commit.slice(0, 10)}`, closing];
  const cause = ({ example, stage, failures }, k) => [
    h("button", { class: "chip", onclick: () => table.only({ show: `cause ${k}` }) }, count(failures, "failure")),
    " ", stage && quiet(`${stage} `), h("code", {}, example || "no message"),
  ];
  const { word, tone } = standingOf(summary || { verdict: night.verdict, waivers: night.waivers.length });
  const diagnoses = night.diagnoses || EVENTS.filter((e) => e.kind === "diagnosis" && e.version === night.version).map((e) => e.text);
  return h("section", { class: `card hero ${tone}` },
    h("h1", {}, h("span", { class: "word" }, (night.word || word).toUpperCase()), " ", night.version, " ", summary && badges(summary)),
    h("p", { class: "quiet" }, about.filter(Boolean).join(" · ")),
    night.reasons.map((reason) => h("p", { class: "reason" }, reason)),
    summary && aftermath(summary),
    night.leftOut.length > 0 && [h("h3", {}, "Left out"), fewOf(night.leftOut, (text) => text)],
    night.causes.length > 0 && [h("h3", {}, "By cause"), fewOf(night.causes.map(cause), (line) => line, 5)],
    night.waivers.length > 0 && [h("h3", {}, "Waived"), fewOf(night.waivers, (w) => [h("code", {}, w.case), `: ${w.reason}`])],
    diagnoses.length > 0 && [h("h3", {}, "Diagnosis"), diagnoses.map((text) => h("pre", { class: "log" }, text))],
    night.reproduce && [h("h3", {}, "Reproduce"), h("pre", { class: "command" }, night.reproduce)],
    earlier.length > 0 && h("p", { class: "quiet" },
      `Earlier attempts: ${earlier.map(([time, verdict]) => `${verdict} at ${moment(time)}`).join(", ")}.`));
}

function changesCard(night, rows, table) {
  const part = (title, items, draw) =>
    h("div", {}, h("h3", {}, title), items.length ? fewOf(items, draw) : h("p", { class: "quiet" }, "None"));
  const unknown = night.unlocked.map((backend) => `Not known for ${backend}, which did not build.`);
  const compared = night.lanes.some((lane) => lane.yesterday);
  const moves = [...MOVES].map(([name, test]) => [name, rows.filter(test).length]).filter(([, n]) => n);
  const removed = [...new Set(night.lanes.flatMap((lane) => lane.yesterday?.removed || []))];
  const move = ([name, n]) => h("button", { class: "chip", onclick: () => table.only({ show: name }) }, `${number(n)} ${name}`);
  return (night.since || compared || night.comparisons?.length > 0) && card("What changed", h("div", { class: "columns" },
    night.since && [
      part(["Dependencies since ", nightLink(night.since)], [...night.dependencies.map((text) => h("code", {}, text)), ...unknown], (line) => line),
      part(["Commits since ", nightLink(night.since)], night.commits, (text) => text),
    ],
    night.comparisons?.length > 0 && part("Results", night.comparisons, (text) => text),
    compared && h("div", {}, h("h3", {}, "Results since the night before"),
      moves.length || removed.length ? h("div", { class: "chips" }, moves.map(move)) : h("p", { class: "quiet" }, "The same"),
      removed.length > 0 && h("details", {}, h("summary", {}, `${count(removed.length, "case")} removed`), fewOf(removed, (name) => caseLink(name), 50)))));
}

function laneCards(night, rows, table) {
  const laneCard = ({ name }) => {
    const own = rows.filter((row) => row.lane === name);
    const counts = OUTCOMES.map((o) => [o, own.filter((row) => row.outcome === o).length]).filter(([, n]) => n);
    return h("button", { class: "card tile", onclick: () => table.only({ lane: name }) }, h("b", {}, name),
      h("span", { class: "shares" }, counts.map(([o, n]) => h("i", { class: toneOf(o), style: `flex-grow:${n}` }))),
      h("span", { class: "legend" }, counts.map(([o, n]) => key(toneOf(o), `${o} ${number(n)}`))));
  };
  return h("div", { class: "tiles" }, night.lanes.map(laneCard));
}

function checkLine(night, check) {
  const tone = check.flaky ? "warn" : check.status === "pass" ? "good" : check.advisory ? "warn" : check.status === "fail" ? "bad" : "gap";
  const head = [pill(tone, check.flaky ? "flaky" : check.status), " ", check.name, " ", check.advisory && quiet("advisory")];
  const more = present(rowDetail(night, check));
  return more.length ? h("details", { class: "check", open: tone === "bad" }, h("summary", {}, head), more) : h("p", { class: "check" }, head);
}
