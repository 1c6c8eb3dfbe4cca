"""A hash of the code that decides what a benchmark class times."""

import ast
import hashlib

# These name or present the work, and do not change it.
_PRESENTATION = {"version", "grid", "chart", "axis", "label", "headline", "duration", "timeout"}
_PRESENTATION |= {"threshold", "precision", "budget", "compared_output"}


class _Strip(ast.NodeTransformer):
    def visit_Expr(self, node):
        return ast.Pass() if isinstance(node.value, ast.Constant) else node

    def visit_ClassDef(self, node):
        self.generic_visit(node)
        node.body = [n for n in node.body if not isinstance(n, ast.Pass) and not _names(n) & _PRESENTATION]
        return node

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.body = [n for n in node.body if not isinstance(n, ast.Pass)]
        return node


def _names(node):
    if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
        return {node.name}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    targets = [target for target in targets if getattr(target, "attr", None) != "own_process"]
    return {
        name.id for target in targets if target for name in ast.walk(target) if isinstance(name, ast.Name)
    }


def fingerprint(folder, module, name):
    """Of the class, and of all that it uses from the folder, however indirectly."""
    trees = {path.stem: _Strip().visit(ast.parse(path.read_text())) for path in folder.glob("*.py")}
    pending, seen, texts = [(module, name)], set(), set()
    while pending:
        module, name = pending.pop()
        if (module, name) in seen:
            continue
        seen.add((module, name))
        for node in trees[module].body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("benchmarks"):
                source = node.module.partition(".")[2] or "__init__"
                pending += [
                    (source, alias.name) for alias in node.names if (alias.asname or alias.name) == name
                ]
            elif name in _names(node):
                texts.add(ast.unparse(node))
                for used in ast.walk(node):
                    if isinstance(used, ast.Name):
                        pending.append((module, used.id))
                    elif isinstance(used, ast.Attribute) and getattr(used.value, "id", None) in trees:
                        pending.append((used.value.id, used.attr))
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:12]
