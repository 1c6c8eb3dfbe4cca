"""A kernel's C++ for the CPU. The struct of its arguments and their description come from one declaration."""

import functools
import json

import numpy as np

from rlperf.kernels.fused.kernel import Kernel, source

# Compilers vectorise bytes better than bools.
_C_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned", "bool": "unsigned char"}
_C_TYPES |= {"float64": "double", "uint64": "unsigned long"}


@functools.cache
def parameters(kernel: Kernel) -> dict[str, str]:
    """The C++ type of each, in the order of the struct."""
    axes = (axis for array in kernel.arrays.values() for axis in array.axes if not axis.isdecimal())
    types = dict.fromkeys([*kernel.wholes, *axes], "rl::index") | dict.fromkeys(kernel.reals, "double")
    for name, array in kernel.arrays.items():
        types[name] = f"{'' if array.is_output else 'const '}{_C_TYPES[array.dtype]}*"
    return types


def struct(name: str, kernel: Kernel) -> str:
    members = "".join(f"  {kind} {member};\n" for member, kind in parameters(kernel).items())
    return f"struct {name} {{\n{members}}};"


def _description(kernel: Kernel, name: str) -> str:
    """A `Parameter`, as in signature.h."""
    if not (array := kernel.arrays.get(name)):
        role, kind = ("REAL", "a float") if name in kernel.reals else ("WHOLE", "a whole number")
        return f'{{"{kernel.name}: {name} must be {kind}", rl::{role}, {{}}, 0, false, {{}}}}'
    names, dtype = list(parameters(kernel)), np.dtype(array.dtype)
    axes = (f"{{{axis}, -1}}" if axis.isdecimal() else f"{{0, {names.index(axis)}}}" for axis in array.axes)
    kind = "writable, contiguous" if array.is_output else "contiguous"
    fields = [
        f'"{kernel.name}: {name} must be a {kind} {(kernel.inputs | kernel.outputs)[name]}"',
        "rl::OUTPUT" if array.is_output else "rl::INPUT",
        f"{{'{dtype.kind}', {dtype.itemsize}}}",
        f"{len(array.axes)}, {json.dumps(array.flattens)}, {{{', '.join(axes)}}}",
    ]
    return f"{{{', '.join(fields)}}}"


def translation_unit(kernel: Kernel) -> str:
    names = "\n".join(
        f"{kind} const {name} = ((const Arguments*)arguments)->{name};"
        for name, kind in parameters(kernel).items()
    )
    described = ",\n".join(_description(kernel, name) for name in parameters(kernel))
    return f"""{kernel.header_text("threads.h", "signature.h")}
{struct("Arguments", kernel)}

extern "C" __attribute__((noinline))
void lanes(const void* arguments, const rl::index first, const rl::index last) {{
{names}
{source(kernel.body)}
}}

static int run(const void* arguments) {{
{names}
const rl::index tasks = rl::smaller({kernel.tasks}, rl::MAX_TASKS);
rl::Team team(tasks);  // first, so that the workers wake while the guard runs
{source(kernel.guard) if kernel.guard else ""}
if (team.size() == 1) return lanes(arguments, 0, n), 0;
team.run(tasks, [=](rl::index task, rl::index) {{
  lanes(arguments, rl::part_start(task, tasks, n), rl::part_start(task + 1, tasks, n));
}});
return 0;
}}

static const rl::Parameter PARAMETERS[] = {{
{described}
}};
static_assert({len(parameters(kernel))} <= rl::MOST_PARAMETERS);
extern "C" const rl::Signature signature = {{run, {json.dumps(kernel.refusal)}, PARAMETERS}};
"""
