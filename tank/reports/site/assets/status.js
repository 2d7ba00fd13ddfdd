// What became of a run, what the channels serve, and the events.

// A run's word and tone. Only a pass that stands, with nothing excused, is green.
function standingOf(run) {
  if (run.verdict === "stopped") return { word: "stopped", tone: "bad", sign: "✕" };
  if (run.verdict === "blocked") return { word: "blocked", tone: "bad", sign: "✕" };
  if (run.withdrawn) return { word: "rolled back", tone: "warn", sign: "↩" };
  if (run.unpublished) return { word: "unpublished", tone: "warn", sign: "!" };
  if (run.waivers) return { word: "passed with waivers", tone: "warn", sign: "✓" };
  return { word: "passed", tone: "good", sign: "✓" };
}

const fallbackOf = (night) => OTHERS.findLast((run) => run.kind === "fallback" && run.published && run.instead_of === night.version);

function badges(run) {
  const fallback = fallbackOf(run);
  return [
    run.published && !run.withdrawn && pill("idle", "published"),
    run.kind && run.kind !== "night" && pill("note", run.kind),
    fallback && pill("warn", fallback.withdrawn ? "fallback rolled back" : "fallback shipped"),
    run.flaky_checks > 0 && pill("warn", count(run.flaky_checks, "flaky check")),
    run.version === DATA.baseline && pill("note", "baseline"),
  ];
}

// What happened to a run after its verdict.
function aftermath(run) {
  const fallback = fallbackOf(run);
  const lines = [
    run.withdrawn && `Rolled back: ${run.withdrawn}`,
    !run.withdrawn && run.unpublished,
    fallback && ["The fallback ", nightLink(fallback.version), " was published in its place."],
    run.instead_of && ["A fallback for the blocked night ", nightLink(run.instead_of), "."],
  ];
  return lines.filter(Boolean).map((line) => h("p", { class: "reason" }, line));
}

function attentionCard() {
  const items = DATA.status?.attention || [];
  const item = ({ message, command }) => [h("p", { class: "reason" }, message), h("pre", { class: "command" }, command)];
  return items.length > 0 && card("Needs attention", fewOf(items, item, 3));
}

function channelTiles() {
  const offered = (version) => (version ? nightLink(version) : "Nothing");
  const channelTile = ([name, channel]) => h("div", { class: "card tile channel" },
    quiet(`${name} serves`),
    h("strong", {}, offered(channel.version)),
    channel.since && quiet(`since ${moment(channel.since)}`),
    channel.held && h("p", {}, pill("warn", "on hold"), channel.held),
    Object.entries(channel.destinations).filter(([, version]) => version !== channel.version)
      .map(([place, version]) => h("p", {}, offered(version), quiet(` at ${place}`))),
    channel.tracks.map(({ backend, target, version }) => h("p", {}, quiet(`${backend}/${target} `), offered(version))),
    channel.waivers.map((waiver) => h("p", {}, pill("warn", "waived"), `${waiver.case}: ${waiver.reason}`)));
  return Object.entries(DATA.status?.channels || {}).map(channelTile);
}

function eventLine({ kind, at, version, text, failed }) {
  const tone = failed ? "bad" : ["rollback", "hold"].includes(kind) ? "warn" : "idle";
  const word = failed && kind !== "stop" ? `${kind} failed` : kind;
  return [quiet(moment(at)), " ", pill(tone, word), version && [nightLink(version), " "], text];
}

// Newest first. Stops are among the nights, and a diagnosis is on its night's page.
function eventsCard(events, runs = []) {
  const promoted = new Set(events.filter(({ kind }) => kind === "promotion").map(({ version }) => version));
  const judged = runs.filter((run) => run.reason || !promoted.has(run.version))
    .map((run) => ({ kind: run.kind, at: run.attempts.at(-1)[0], version: run.version, text: run.reason || run.verdict }));
  const all = [...events.filter(({ kind }) => !["stop", "diagnosis"].includes(kind)), ...judged];
  all.sort((a, b) => new Date(b.at) - new Date(a.at));
  return all.length > 0 && h("section", { class: "card events" }, h("h2", {}, "Events"), fewOf(all, eventLine, 8));
}
