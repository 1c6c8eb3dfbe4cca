// The index of benchmarks, one benchmark's cases, and search.

import { address, historyAddress } from "../address.js";
import { csvButton, latestRow } from "../csv.js";
import { amount, aside, el, heading, link, notice, present } from "../dom.js";
import { figureNotes, plural, timeText } from "../format.js";
import { chartOptions, plottedCases } from "../lines.js";
import { Problem, allCases, site } from "../model.js";
import { PARTIAL, search } from "../search.js";
import { termsPlace } from "../terms.js";
import { caseLink, commitLink, controls, machineChooser, result, searchBox, table } from "../widgets.js";

function benchmarkIndex(machine) {
  const item = ({ cases, name, summary }) => {
    const measured = cases.filter((one) => machine.latest.has(one)).length;
    const href = cases.length === 1 ? historyAddress(machine, cases[0]) : address("benchmarks", machine, { name });
    return el("li", {}, link(href, name), aside(`${plural(cases.length, "case")}${measured < cases.length ? `, ${measured} measured` : ""}`), el("div", {}, summary));
  };
  const section = ([group, members]) => el("section", { className: "group" }, el("h3", {}, group, aside(members.find(({ env }) => env)?.env)), el("ul", {}, members.map(item)));
  return el("div", { className: "index" }, [...Map.groupBy(site.benchmarks, (benchmark) => benchmark.group)].map(section));
}

function caseTable(machine, cases, isOneBenchmark) {
  const rowOf = (one) => {
    const [figure, missing] = [machine.latest.get(one), machine.missing.get(one)];
    const notes = [missing?.text ?? (!figure && "not measured"), ...(figure ? figureNotes(figure) : [])].filter(Boolean).join("; ");
    return [
      [caseLink(machine, one, (isOneBenchmark && one.detail) || one.name), one.benchmark.higher_is_better && aside("higher is better")],
      [figure && result(figure), notes && el("div", { className: missing?.failed ? "loss" : "soft" }, notes)],
      figure && amount(timeText(figure)),
      figure && commitLink(machine, figure.commit),
    ];
  };
  return table("Cases", ["Case", "Latest", "Time", "Commit"], cases, rowOf, 200);
}

function chartLink(machine, benchmark) {
  const plotted = plottedCases.filter((one) => one.benchmark === benchmark);
  const one = plotted.find((each) => machine.latest.has(each)) ?? plotted[0];
  return one && link(address("scaling", machine, chartOptions(one)), "Its scaling chart");
}

export function benchmarks(state) {
  const { machine, options } = state;
  const chosen = options.name && site.benchmarks.find((benchmark) => [benchmark.name, benchmark.asv_name].includes(options.name));
  if (options.name && !chosen) throw new Problem(`This suite has no benchmark “${options.name}”. It may have been renamed or removed.`);
  const matching = () => search(chosen ? chosen.cases : allCases, options.q, (one) => machine.missing.get(one)?.text);
  const [count, list] = [el("p", { className: "soft", role: "status" }), el("div")];
  const show = () => {
    const [{ found, isPartial }, isListing] = [matching(), chosen || options.q?.trim()];
    count.textContent = `${plural(found.length, "case")}${isListing ? ", with 99% intervals".repeat(found.length > 0) : ` in ${plural(site.benchmarks.length, "benchmark")}`}.${isPartial ? PARTIAL : ""}`;
    list.replaceChildren(...present([!isListing ? benchmarkIndex(machine) : found.length ? caseTable(machine, found, chosen) : notice("No case matches.")]));
  };
  show();
  const download = csvButton(`${chosen ? chosen.name : "benchmarks"} ${machine.label}`, () => matching().found.map((one) => latestRow(machine, one)));
  return [
    heading(chosen ? chosen.name : "Benchmarks"),
    chosen && el("p", {}, chosen.summary, chosen.env && ` The env is ${chosen.env}.`, " ", chartLink(machine, chosen)),
    chosen && termsPlace(),
    controls(searchBox(state, "Search", show), machineChooser(state), download),
    count,
    list,
    !chosen && termsPlace(),
  ];
}
