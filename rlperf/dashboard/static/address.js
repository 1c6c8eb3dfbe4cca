// A page's state lives in its address, so that any view can be shared. The reader's place in it lives in the browser's history.

import { site } from "./model.js";

export function address(view, machine, options = {}) {
  const pairs = Object.entries({ ...options, machine: machine?.id }).filter(([, value]) => value || value === 0);
  return `#!${view}${pairs.length ? "?" : ""}${new URLSearchParams(pairs)}`;
}

export function currentAddress() {
  const [view, query] = location.hash.slice(2).split(/\?(.*)/s);
  return { view: view || "overview", options: Object.assign(Object.create(null), Object.fromEntries(new URLSearchParams(query))) };
}

export const historyAddress = (machine, one) => address("history", machine, { case: one.name });
export const commitAddress = (machine, commit) => (site.commit_url ? site.commit_url + encodeURIComponent(commit.hash) : address("compare", machine, { new: commit.short }));

const all = (selector) => [...document.querySelectorAll(`main ${selector}`)];

export function rememberPlace(href = location.href) {
  const place = {
    scroll: scrollY,
    open: all("details").map((details) => details.open),
    whole: all(".scroll").map((table) => !table.nextElementSibling?.matches(".more")),
    link: all("a").indexOf(document.activeElement),
  };
  history.replaceState(place, "", href);
}

export function returnTo({ scroll, open, whole, link }) {
  all("details").forEach((details, at) => Object.assign(details, { open: open[at] }).ontoggle?.());
  all(".scroll").forEach((table, at) => whole[at] && table.nextElementSibling?.matches(".more") && table.nextElementSibling.click());
  all("a")[link]?.focus({ preventScroll: true });
  scrollTo(0, scroll);
}

// Shows another form of this page, with no step for Back.
export function amend(href) {
  rememberPlace(href);
  dispatchEvent(new Event("hashchange"));
}
