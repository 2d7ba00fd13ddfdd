async function caseView(parameters) {
  const name = parameters.case;
  const chosen = NIGHTS.find((night) => night.version === parameters.at) || NIGHTS.at(-1);
  const span = parameters.span || SPANS.map(([value]) => value).find((value) => firstOf(value) <= NIGHTS.indexOf(chosen)) || "all";
  const [lanes, night] = await Promise.all([loadSeries(name, firstOf(span)), chosen && load(chosen.file)]);
  const head = h("div", { class: "bar" }, h("h1", { class: "case" }, name), spanChips(span, parameters));
  if (!lanes.length) return [head, card("No results", h("p", {}, "None of these nights has this case."))];
  const width = document.getElementById("view").clientWidth - 2 * 17;
  const linkTo = (at) => address({ ...parameters, span, at });
  const changed = NIGHTS.slice(firstOf(span)).filter((each) => each.dependencies.length).reverse();
  return [
    head,
    h("p", { class: "legend" }, key("good", "passed"), key("bad", "new failure or over a limit"), key("known", "known failure"),
      key("warn", "waived or flaky"), key("gap", "missing"), h("span", {}, h("b", { class: "changed" }, "◆"), " dependencies changed")),
    lanes.map(([lane, points]) => h("section", { class: "card" },
      h("div", { class: "bar" }, h("h2", {}, lane), standing(points, firstOf(span) === 0)),
      chart(lane, points, width, chosen.version, linkTo),
      chosenNight(night, lane, name))),
    changed.length > 0 && card("Dependency changes", fewOf(changed, (each) =>
      [nightLink(each.version), " ", h("code", {}, each.dependencies.map(([, words]) => words).join(", "))])),
  ];
}

function standing(points, whole) {
  const ran = points.filter(({ state }) => state?.failed || state?.passed);
  const flaky = ran.filter(({ state }) => state.outcome === "flaky").length;
  const rate = flaky ? `; flaky on ${flaky} (${Math.round((100 * flaky) / ran.length)}%)` : "";
  if (!ran.at(-1)?.state.failed) return quiet(`Passed ${ran.filter((p) => p.state.passed).length} of ${count(ran.length, "night")}${rate}`);
  const first = ran.findLastIndex(({ state }) => state.passed) + 1;
  return h("span", { class: "standing" }, "Failing since ", nightLink(ran[first].night.version), !first && !whole && " or earlier");
}

function chosenNight(night, laneName, name) {
  const lane = night.lanes.find((each) => each.name === laneName);
  const row = lane && rowOf(night, lane, night.cases.indexOf(name));
  return h("div", { class: "chosen-night" },
    h("p", {}, nightLink(night.version), " ", row
      ? [pill(toneOf(row.outcome), row.outcome), " ", quiet(howItEnded(row)), " ", row.latency && duration(row.latency)]
      : quiet("did not plan it")),
    row && rowDetail(night, row));
}
