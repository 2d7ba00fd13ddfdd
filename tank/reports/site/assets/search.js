const MOST_FOUND = 20;

// Finds the cases of the last night that has any, and nights by their version or reason.
function searchCard(parameters) {
  const results = h("div", { class: "found", role: "status" });
  const input = h("input", { type: "search", placeholder: "Search cases, errors and nights", "aria-label": "Search", value: parameters.q });
  const last = NIGHTS.findLast((night) => Object.keys(night.counts).length);
  let rows = null;

  async function draw() {
    if (!input.value.trim()) return show(results);
    rows ??= last ? rowsOf(await load(last.file)) : [];
    const q = input.value;
    const words = wordsOf(q);
    if (!words.length) return show(results);
    const cases = rows.filter(matching({ q })).sort(ORDERS.get("outcome"));
    const nights = TIMELINE.filter((night) => words.every((word) => `${night.version} ${night.reason}`.toLowerCase().includes(word)));
    const caseLine = (row) => h("li", {}, caseLink(row.name), " ", quiet(row.lane), " ", pill(toneOf(row.outcome), row.outcome));
    show(results,
      cases.length > 0 && h("ul", { class: "lines" }, cases.slice(0, MOST_FOUND).map(caseLine)),
      cases.length > MOST_FOUND && h("a", { href: address({ night: last.version, q }) }, `All ${number(cases.length)} in ${last.version} →`),
      nights.length > 0 && h("ul", { class: "nights" }, nights.slice(-MOST_FOUND).reverse().map(nightLine)),
      !cases.length && !nights.length && quiet("Nothing matches."));
  }
  const redraw = () => draw().catch((error) => show(results, error.message));
  input.addEventListener("input", () => {
    history.replaceState(history.state, "", address({ ...parameters, q: input.value }));
    redraw();
  });
  return redraw().then(() => h("section", { class: "card search" }, h("div", { class: "filters" }, input), results));
}
