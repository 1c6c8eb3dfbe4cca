// The pieces that several pages have.

import { address, amend, commitAddress, historyAddress, rememberPlace } from "./address.js";
import { amount, el, link } from "./dom.js";
import { intervalText, packageText, valueText } from "./format.js";
import { site } from "./model.js";
import { explainTerms, termsIn } from "./terms.js";

export const controls = (...children) => el("div", { className: "controls" }, children);
export const commitLink = (machine, commit) => [link(commitAddress(machine, commit), el("code", { className: "figure" }, commit.short)), commit.tags.map((name) => [" ", el("b", { className: "tag" }, name)])];
export const caseLink = (machine, one, text = one.name) => el("a", { href: historyAddress(machine, one), title: termsIn(one.name).map((term) => term.join(": ")).join("\n") }, text);
export const result = (figure) => [amount(valueText(figure)), " ", amount(intervalText(figure), "soft")];
export const packagesNote = (lead, packages) => packages.length > 0 && el("p", { className: "packages" }, `${lead}: `, packages.map((one) => [el("code", {}, packageText(one)), " "]));

// `rowOf` gives an item's cells. Rows beyond `most` wait for a button.
export function table(label, headers, items, rowOf, most = 100) {
  const row = (item) => el("tr", {}, rowOf(item).map((cell, at) => {
    const node = el("td", {}, cell);
    if (at && node.textContent.trim()) node.dataset.label = headers[at];
    return node;
  }));
  const body = el("tbody", {}, items.slice(0, most).map(row));
  const head = el("thead", {}, el("tr", {}, headers.map((text) => el("th", { scope: "col" }, text))));
  const onclick = ({ target }) => {
    body.append(...items.slice(most).map(row));
    Object.assign(body.rows[most], { tabIndex: -1 }).focus();
    target.remove();
  };
  return [
    el("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: label }, el("table", {}, head, body)),
    items.length > most && el("button", { className: "more", onclick }, `Show all ${items.length.toLocaleString("en")}`),
  ];
}

const TYPING_PAUSE = 1000; // milliseconds; choices that follow each other sooner are one step for Back
let lastChoice = { label: null, time: 0 };

// `choices` are [value, text] pairs.
export function chooser(label, choices, chosen, addressOf) {
  const options = choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  const onchange = ({ target, timeStamp }) => {
    const isTyping = lastChoice.label === label && timeStamp - lastChoice.time < TYPING_PAUSE;
    lastChoice = { label, time: timeStamp };
    if (isTyping) amend(addressOf(target.value));
    else location.hash = addressOf(target.value);
  };
  return el("label", {}, label, el("select", { name: label, ariaLabel: label, onchange }, options));
}

export const machineChoices = () => site.machines.map((one) => [one.id, one.label]);

export function machineChooser({ view, options, machine }) {
  return site.machines.length > 1 && chooser("Machine", machineChoices(), machine.id, (id) => address(view, { id }, options));
}

// For a page that shows every machine, unless its address names one.
export const oneOrAll = ({ options, machine }) => (options.machine ? [machine] : site.machines);

export function oneOrAllChooser({ view, options, machine }) {
  return site.machines.length > 1 && controls(chooser("Machine", [["", "All machines"], ...machineChoices()], options.machine ? machine.id : "", (id) => address(view, { id })));
}

// Keeps the words in the address as they are typed.
export function searchBox({ view, options, machine }, label, show) {
  const oninput = ({ target }) => {
    options.q = target.value;
    show();
    explainTerms();
    rememberPlace(address(view, machine, options));
  };
  return el("label", { className: "search" }, label, el("input", { type: "search", name: label, placeholder: "words or numbers", value: options.q ?? "", oninput }));
}
