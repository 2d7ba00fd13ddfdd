function overview({ span = "30" }) {
  if (!NIGHTS.length) return card("No nights yet", h("p", {}, 'Run "shiptank nightly", then "shiptank report site".'));
  const nights = NIGHTS.slice(firstOf(span));
  return [latestCard(NIGHTS.at(-1)), tiles(nights), laneGrid(nights, span), nightList(nights)];
}

function latestCard(night) {
  return h("section", { class: `card hero ${verdictTone(night.verdict)}` },
    h("p", { class: "quiet" }, `Latest night · ${moment(night.attempts.at(-1)[0])}`),
    h("h1", {}, h("span", { class: "word" }, night.verdict.toUpperCase()), " ", night.version, " ", badges(night)),
    night.reason && h("p", { class: "reason" }, reasonOf(night)),
    h("p", {}, h("a", { href: address({ night: night.version }) }, night.reason ? "See why →" : "See the night →")));
}

const reasonOf = ({ reason, reasons }) => [reason, reasons > 1 && quiet(` and ${count(reasons - 1, "more reason")}`)];

const badges = (night) => [
  night.withdrawn ? pill("warn", "rolled back") : night.published && pill("idle", "published"),
  night.version === DATA.baseline && pill("note", "baseline"),
];

function tiles(nights) {
  const tile = (label, value) => h("div", { class: "card tile" }, quiet(label), h("strong", {}, value));
  const latest = NIGHTS.at(-1);
  const released = NIGHTS.findLast((night) => night.published && !night.withdrawn);
  const streak = NIGHTS.length - 1 - NIGHTS.findLastIndex((night) => night.verdict !== latest.verdict);
  return h("div", { class: "tiles" },
    tile("Last published", released ? nightLink(released.version) : "None"),
    tile("Nights passed", `${nights.filter((night) => night.verdict === "passed").length} of ${nights.length}`),
    tile(latest.verdict === "passed" ? "Passing for" : "Blocked for", count(streak, "night")),
    tile("Results in the latest", number(sum(Object.values(latest.counts).flatMap(Object.values)))));
}

const countsText = (counts) => OUTCOMES.filter((o) => counts[o]).map((o) => `${o}: ${number(counts[o])}`).join(", ");

function laneCell(night, lane) {
  const counts = night.counts[lane];
  if (!counts) return h("td", {}, h("span", { class: "cell none", title: `${night.version}: not planned` }));
  const blocking = sum(BLOCKING.map((outcome) => counts[outcome] || 0));
  const tone = blocking ? toneOf(BLOCKING.find((o) => counts[o])) : counts.waived ? "warn" : "good";
  const title = `${night.version} on ${lane}. ${countsText(counts)}`;
  const href = address({ night: night.version, lane });
  return h("td", {}, h("a", { class: `cell ${tone}`, href, title, "aria-label": title },
    blocking > 99 ? "99+" : blocking > 0 && String(blocking)));
}

function laneGrid(nights, span) {
  const lanes = [...new Set(nights.flatMap((night) => Object.keys(night.counts)))].sort();
  const row = (label, cell) => h("tr", {}, h("th", { scope: "row" }, label), nights.map(cell));
  const date = (night, k) =>
    h("td", { class: "date" }, (nights.length - 1 - k) % 5 === 0 && h("span", {}, day(started(night))));
  const verdict = ({ verdict, version }) => h("td", {}, h("a",
    { class: `cell verdict ${verdictTone(verdict)}`, href: address({ night: version }), title: `${version} ${verdict}` },
    verdict === "passed" ? "✓" : "✕"));
  const changed = ({ dependencies }) => h("td", { class: "changed" },
    dependencies.length > 0 && h("span", { title: dependencies.map(([, words]) => words).join("\n") }, "◆"));
  return h("section", { class: "card" },
    h("div", { class: "bar" }, h("h2", {}, "Nights by lane"), spanChips(span, {})),
    h("div", { class: "scroll from-end" }, h("table", { class: "grid" },
      row("", date), row("Verdict", verdict),
      lanes.map((lane) => row(lane, (night) => laneCell(night, lane))),
      row(quiet("Dependencies"), changed))),
    h("p", { class: "legend" }, key("good", "nothing blocks"), key("bad", "new failures or over a limit"),
      key("gap", "missing results"), key("warn", "waived"), h("span", {}, h("b", { class: "changed" }, "◆"), " dependencies changed")));
}

function nightList(nights) {
  const row = (night) => h("li", {},
    h("span", { class: "name" }, nightLink(night.version)),
    h("span", {}, pill(verdictTone(night.verdict), night.verdict), badges(night)),
    h("span", { class: "why" }, night.reason ? reasonOf(night) : quiet(night.dependencies.slice(0, 2).map(([, words]) => words).join(", "))));
  return card("Nights", h("ul", { class: "nights" }, [...nights].reverse().map(row)));
}
