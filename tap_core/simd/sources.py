"""The source files that a compiled kernel may have drawn on."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


@cache
def source_digest(module: str, file: Path) -> bytes:
    """A hash of a module's file, and of all the files of its package that it imports, directly or not."""
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    found, waiting = {}, [file]
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path], imported = _read(root, path)
            waiting += imported
    return hashlib.sha256(b"".join(found[path] for path in sorted(found))).digest()


@cache
def _read(root: Path, file: Path) -> tuple[bytes, list[Path]]:
    """A hash of the file's name and text, and the files that it imports."""
    text, name = file.read_bytes(), file.relative_to(root)
    modules = _imported(ast.parse(text), ".".join(name.parent.parts))
    stems = {root.joinpath(*module.split(".")) for module in modules if module.split(".")[0] == name.parts[0]}
    files = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]
    return hashlib.sha256(name.as_posix().encode() + text).digest(), files


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    """Every name that could be an imported module's."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            parts = alias.name.split(".")
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    elif isinstance(node, ast.ImportFrom):
        yield (module := resolve_name("." * node.level + (node.module or ""), package))
        yield from (f"{module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imported(child, package)
