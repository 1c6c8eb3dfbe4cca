// Downloads for a spreadsheet: a column for each parameter, and a row's figures in one unit.

import { el } from "./dom.js";
import { dateText, figureNotes, shownEnds, shownUnit, shownValue } from "./format.js";
import { site } from "./model.js";

function csvText(rows) {
  const cell = (value) => {
    if (typeof value === "number") return Number.isFinite(value) ? +value.toPrecision(6) : "";
    if (typeof value !== "string") return value ?? "";
    if (/^-?(0|[1-9]\d{0,14})(\.\d+)?$/.test(value)) return value;
    // A spreadsheet would run text that starts like a formula.
    return `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  };
  return rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
}

// `rowsOf` gives the rows, each with its case and its other columns.
export function csvButton(name, rowsOf) {
  const onclick = () => {
    const found = rowsOf();
    const params = [...new Set(found.flatMap(({ one }) => [...one.params.keys()]))];
    const names = [...new Set(found.flatMap(({ columns }) => Object.keys(columns)))];
    const headers = ["benchmark", ...params.map((param) => (["benchmark", ...names].includes(param) ? `${param} (parameter)` : param)), ...names];
    const rows = found.map(({ one, columns }) => [one.benchmark.name, ...params.map((param) => one.params.get(param)), ...names.map((column) => columns[column])]);
    const href = URL.createObjectURL(new Blob(["\ufeff", csvText([headers, ...rows])], { type: "text/csv" }));
    el("a", { href, download: `${`${site.project} ${name}`.match(/[\p{L}\p{N}]+/gu).join("-").slice(0, 150)}.csv` }).click();
  };
  return el("button", { onclick }, "Download CSV");
}

export function figureRow(machine, one, figure, notes = []) {
  const [low, high] = figure ? shownEnds([figure.low, figure.high], one) : [];
  const note = [...(figure ? figureNotes(figure) : []), ...notes].filter(Boolean).join("; ");
  const where = { machine: machine.label, commit: figure?.commit.hash, date: figure && dateText(figure.commit.date) };
  return { one, columns: { ...where, unit: shownUnit(one), value: figure && shownValue(figure.value, one), low, high, note } };
}

export function latestRow(machine, one) {
  const figure = machine.latest.get(one);
  return figureRow(machine, one, figure, [machine.missing.get(one)?.text ?? (!figure && "not measured")]);
}
