// The files that a page loads when it needs them.

import { Problem, edition, figuresIn, missingIn } from "./model.js";

export const lost = (name) => new Problem(`rlperf/${name}.js could not be loaded. Reload the page, or run asv publish again.`);

const scripts = new Map();

export function loadScript(name) {
  const loading = (onload, reject) => {
    const onerror = () => {
      scripts.delete(name);
      reject(lost(name));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: `rlperf/${name}.js?${edition}`, onload, onerror }));
  };
  if (!scripts.has(name)) scripts.set(name, new Promise(loading));
  return scripts.get(name);
}

async function loadData(machine, part) {
  const name = `data/${machine.number}-${part}`;
  await loadScript(name);
  if (!rlperfData[name]) throw new Problem(`rlperf/${name}.js is damaged and could not be loaded. Run asv publish again.`);
  if (rlperfData[name].edition !== edition) throw new Problem("The site has been published again since this page was opened. Reload the page.");
  return rlperfData[name].data;
}

export async function loadCase(machine, one) {
  const data = await loadData(machine, `case-${one.number}`);
  return { ...data, figures: figuresIn(machine, data.figures) };
}

// `figures` has each case's figure first, and then any of the same commit in its other series.
export async function loadCommit(machine, commit) {
  const data = await loadData(machine, `commit-${commit.index}`);
  const figures = Map.groupBy([data.figures, data.links].flatMap((fields) => figuresIn(machine, fields)), (figure) => figure.one);
  return { ...data, machine, commit, figures, missing: missingIn(data.missing) };
}
