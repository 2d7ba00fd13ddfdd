const parametersNow = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

async function viewFor(parameters) {
  if (!NIGHTS) return nightView(DATA.night, null, parameters);
  if (parameters.case) return caseView(parameters);
  if (!parameters.night) return overview(parameters);
  const summary = parameters.night === "latest" ? NIGHTS.at(-1) : NIGHTS.find((night) => night.version === parameters.night);
  if (!summary) throw new Error(`This site has no night "${parameters.night}".`);
  return nightView(await load(summary.file), summary, parameters);
}

const TITLE = document.title;
let [asked, shown] = [0, ""];

async function route() {
  const [parameters, turn] = [parametersNow(), ++asked];
  const view = await viewFor(parameters).catch((error) => card("Cannot show this", h("p", { role: "alert" }, error.message)));
  if (turn !== asked) return; // The reader has moved on while this loaded.
  const main = document.getElementById("view");
  const subject = (NIGHTS && (parameters.case || parameters.night)) || "";
  show(main, [view]);
  main.dataset.subject = subject;
  document.title = subject ? `${subject} · ${TITLE}` : TITLE;
  for (const box of main.querySelectorAll(".from-end")) box.scrollLeft = box.scrollWidth;
  if (subject !== shown) scrollTo(0, 0);
  shown = subject;
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

show(document.getElementById("top"), h("nav", {},
  NIGHTS ? h("a", { class: "brand", href: "#" }, DATA.name) : h("span", { class: "brand" }, "shiptank"),
  NIGHTS?.length > 0 && [h("a", { href: "#" }, "Nights"), h("a", { href: address({ night: "latest" }) }, "Latest")],
  h("button", { class: "chip", "aria-label": "Switch between light and dark", onclick: switchTheme }, "◐")));

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth && parametersNow().case) route();
  drawnWidth = innerWidth;
});
addEventListener("hashchange", route);
route();
