// One lane of one case: its latency, over a strip of its outcomes. Each night is a link.
function chart(lane, points, width, chosen, linkTo) {
  const times = points.map((point) => point.latency).filter(Boolean);
  const [left, top, plot] = [times.length ? 58 : 0, 20, times.length ? 120 : 0];
  const strip = top + plot + (plot ? 12 : 0);
  const step = Math.min(48, (width - left) / points.length);
  const x = (k) => left + (k + 0.5) * step;
  const [ticks, y] = times.length ? scale(times, top, plot) : [[]];
  const backend = lane.split("/")[0];
  const every = Math.ceil(70 / step);

  const column = ({ night, state, latency }, k) => {
    const changes = night.dependencies.filter(([of]) => of === backend).map(([, words]) => words);
    const told = [night.version, state ? `${state.outcome} ${howItEnded(state)}`.trim() : "not planned", latency && duration(latency), ...changes];
    const gap = Math.min(3, step / 4);
    return svg("a", { href: linkTo(night.version), class: night.version === chosen ? "column chosen" : "column" },
      svg("title", {}, told.filter(Boolean).join("\n")),
      svg("rect", { class: "back", x: x(k) - step / 2, y: 0, width: step, height: strip + 20, rx: 3 }),
      changes.length > 0 && [
        svg("line", { class: "rule", x1: x(k), x2: x(k), y1: 14, y2: strip }),
        svg("path", { class: "diamond", d: `M${x(k)} 3l5 5l-5 5l-5 -5z` }),
      ],
      latency && svg("circle", { class: "dot", cx: x(k), cy: y(latency), r: step > 8 ? 2.5 : 1.2 }),
      svg("rect", { class: `state ${state ? toneOf(state.outcome) : "none"}`, x: x(k) - (step - gap) / 2, y: strip, width: step - gap, height: 16, rx: Math.min(3, gap) }),
      state?.failed && step > 12 && svg("text", { class: "cross", x: x(k), y: strip + 12 }, "✕"));
  };
  const line = points.map(({ latency }, k) => (latency ? `${points[k - 1]?.latency ? "L" : "M"}${x(k)} ${y(latency)}` : ""));
  const date = ({ night }, k) => (points.length - 1 - k) % every === 0 &&
    svg("text", { x: Math.max(20, Math.min(width - 20, x(k))), y: strip + 36, "text-anchor": "middle" }, day(started(night)));
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${strip + 42}`, "aria-label": `Outcome and latency on ${lane}` },
    ticks.map((tick) => [
      svg("line", { class: "tick", x1: left, x2: width, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, duration(tick)),
    ]),
    svg("path", { class: "line", d: line.join("") }), points.map(column), points.map(date));
}

// The axis spans at least a fifth of the values, so that noise looks like noise.
function scale(values, top, height) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max(0, most / 5 - (most - least)) / 2;
  const rough = (most - least + 2 * margin) / 3;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((k) => k * unit >= rough);
  const [low, high] = [Math.floor((least - margin) / step), Math.ceil((most + margin) / step)];
  const ticks = Array.from({ length: high - low + 1 }, (_, k) => (low + k) * step);
  return [ticks, (value) => top + (height * (high - value / step)) / (high - low)];
}
