"""Joins the site's JavaScript modules into one script, since a browser loads no modules from the disk.

Each module keeps a scope of its own. They use only `import { a, b } from "./file.js";`, and `export` before
a `const`, `function` or `class` with one name.
"""

import re
from pathlib import Path

_IMPORT = re.compile(r'^import \{ (.+) \} from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) (\w+))", re.MULTILINE)


def bundle(entry: Path) -> str:
    exports: dict[Path, list[str]] = {}
    parts = ['"use strict";', "const rlperfModules = {};"]

    def add(path: Path) -> str:
        """After the modules that it imports. Returns the expression that holds its exports."""
        own = f'rlperfModules["{path.relative_to(entry.parent).as_posix()}"]'

        def imported(line: re.Match[str]) -> str:
            holder = add(other := (path.parent / line[2]).resolve())
            if unknown := set(line[1].split(", ")).difference(exports[other]):
                raise ValueError(f"{path.name} imports {', '.join(unknown)}, which {other.name} lacks")
            return f"const {{ {line[1]} }} = {holder};"

        if path not in exports:
            source = _IMPORT.sub(imported, path.read_text(encoding="utf-8"))
            exports[path] = [name for _, name in _EXPORT.findall(source)]
            body = _EXPORT.sub(r"\1", source)
            parts.append(f"{own} = (() => {{\n{body}return {{ {', '.join(exports[path])} }};\n}})();")
        return own

    add(entry := entry.resolve())
    return "\n".join(parts)
