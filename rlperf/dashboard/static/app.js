// From the address to the page.

const VIEWS = new Map(Object.entries({ overview, scaling, benchmarks, history: caseHistory }));

async function render() {
  // Links in asv's own feed point at index.html.
  if (location.hash.length > 1 && !location.hash.startsWith("#!")) return location.replace(`asv.html${location.hash}`);
  const [state, hash] = [readState(), location.hash];
  const tab = (view, text) => el("a", { href: address(view, state.series), ariaCurrent: view === state.view ? "page" : null }, text);
  const tabs = [tab("overview", "Overview"), tab("scaling", "Scaling"), tab("benchmarks", "Benchmarks"), link("asv.html", "asv's pages")];
  document.title = `${site.project} performance`;
  document.querySelector("header").replaceChildren(el("h1", {}, site.project), el("nav", {}, tabs));

  const view = VIEWS.get(state.view) ?? overview;
  const content = state.series ? await view(state) : empty("There are no results yet. Run `asv run`, then `asv publish`.");
  const unread = site.unread.length > 0 && soft(`Left out, as damaged or foreign: ${site.unread.join(", ")}.`);
  if (hash === location.hash) document.querySelector("main").replaceChildren(el("div", {}, content, unread));
}

addEventListener("hashchange", () => render().then(() => scrollTo(0, 0)));
render();
