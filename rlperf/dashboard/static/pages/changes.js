// The list of changes, on a page of its own.

import { el, heading } from "../dom.js";
import { changeList } from "../entries.js";
import { termsPlace } from "../terms.js";
import { oneOrAll, oneOrAllChooser } from "../widgets.js";

const MOST_ENTRIES = 40;

export function changes(state) {
  const section = (machine) => el("section", {}, el("h3", {}, `On ${machine.label}`), changeList(machine, state.options.all ? Infinity : MOST_ENTRIES));
  return [heading("What changed"), oneOrAllChooser(state), oneOrAll(state).map(section), termsPlace()];
}
