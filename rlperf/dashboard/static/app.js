// From the address to the page.

import { address, currentAddress, rememberPlace, returnTo } from "./address.js";
import { discardCharts } from "./chart.js";
import { el, heading, link, notice } from "./dom.js";
import { lost } from "./loading.js";
import { Problem, findMachine, site } from "./model.js";
import { benchmarks } from "./pages/benchmarks.js";
import { changes } from "./pages/changes.js";
import { compare } from "./pages/compare.js";
import { caseHistory } from "./pages/history.js";
import { overview } from "./pages/overview.js";
import { scaling } from "./pages/scaling.js";
import { explainTerms } from "./terms.js";

const PAGES = new Map(Object.entries({ overview, changes, compare, scaling, benchmarks, history: caseHistory }));
const TABS = { overview: "Overview", changes: "What changed", compare: "Compare", scaling: "Scaling", benchmarks: "Benchmarks" };
const project = site.project ?? document.title;
const [main, loading] = [document.querySelector("main"), document.querySelector("#loading")];

async function contentOf(state) {
  try {
    if (site.isLost) throw lost("summary");
    if (!PAGES.has(state.view)) throw new Problem(`There is no page “${state.view}”.`);
    if (!site.machines.length) return [heading("No results"), notice("There are no results yet. Run asv run, then asv publish.")];
    state.machine = state.options.machine ? findMachine(state.options.machine) : site.machines[0];
    return await PAGES.get(state.view)(state);
  } catch (error) {
    if (!(error instanceof Problem)) reportError(error);
    return [heading("This page cannot be shown"), el("p", { className: "notice", role: "alert" }, error.message), el("p", {}, link("#!overview", "Go to the front page"))];
  }
}

// A menu that left the page would forget what has been typed into it. So the one in use stays, and all around it is replaced.
function replaceAround(menu, twin) {
  if (menu.innerHTML !== twin.innerHTML) menu.replaceChildren(...twin.cloneNode(true).children);
  Object.assign(menu, { value: twin.value, onchange: twin.onchange });
  for (let [kept, fresh] = [menu, twin]; kept.parentNode !== main; [kept, fresh] = [kept.parentNode, fresh.parentNode]) {
    const siblings = [...fresh.parentNode.childNodes];
    for (const node of [...kept.parentNode.childNodes]) if (node !== kept) node.remove();
    kept.before(...siblings.slice(0, siblings.indexOf(fresh)));
    kept.after(...siblings.slice(siblings.indexOf(fresh) + 1));
  }
}

function setLoading(isLoading) {
  [main.ariaBusy, loading.hidden] = [String(isLoading), !isLoading];
}

let [renders, shownView] = [0, null];
async function render() {
  // Links in asv's own feed point at index.html.
  if (location.hash.length > 1 && !location.hash.startsWith("#!")) return location.replace(`asv.html${location.hash}`);
  const [state, place, turn] = [currentAddress(), history.state, ++renders];
  setLoading(true);
  const page = el("div", {}, await contentOf(state));
  if (turn !== renders) return;

  const tab = ([name, text]) => el("a", { href: address(name, state.options.machine && state.machine), ariaCurrent: name === state.view ? "page" : null }, text);
  document.querySelector("nav").replaceChildren(...Object.entries(TABS).map(tab), link("asv.html", "asv's pages"));
  discardCharts();
  const twin = state.view === shownView && [...page.querySelectorAll("select")].find((menu) => menu.name === document.activeElement.name);
  if (twin) replaceAround(document.activeElement, twin);
  else main.replaceChildren(page);
  setLoading(false);
  // Which machine comes first can change, so an address that is shared has to name it.
  if (state.machine && !state.options.machine && !["overview", "changes"].includes(state.view)) history.replaceState(place, "", address(state.view, state.machine, state.options));
  explainTerms();
  document.title = `${main.querySelector("h2").textContent} · ${project}`;
  if (shownView && !twin) main.querySelector("h2").focus({ preventScroll: true });
  if (place) returnTo(place);
  else if (!twin) scrollTo(0, 0);
  shownView = state.view;
}

let scrolling;
const remember = () => loading.hidden && rememberPlace();
history.scrollRestoration = "manual"; // the browser would scroll before the page is there
addEventListener("click", remember, true);
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(remember, 300);
});
addEventListener("hashchange", render);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => document.querySelector(".chart") && render());
document.querySelector("h1").textContent = project;
render();
