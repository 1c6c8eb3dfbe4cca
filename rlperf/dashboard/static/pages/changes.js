// The list of changes, on a page of its own.

import { heading, soft } from "../dom.js";
import { changeList } from "../entries.js";
import { termsPlace } from "../terms.js";
import { controls, machineChooser } from "../widgets.js";

const MOST_ENTRIES = 40;

export function changes(state) {
  const { machine, options } = state;
  return [heading("What changed"), soft(`On ${machine.label}.`), controls(machineChooser(state)), changeList(machine, options.all ? Infinity : MOST_ENTRIES), termsPlace()];
}
