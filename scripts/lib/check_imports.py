#!/usr/bin/env python3
"""Checks that each folder of src/ uses only those below it, and that no files of one folder use each other in a circle."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

# From the top down, as in docs/contributing.md and src/view/mod.rs.
LAYERS: dict[Module, str] = {
    (): "cli agents fleet guard upgrade view tools inherit history audit policy repo interrupt concurrency sys error words",
    ("view",): "fuse fs outside cache private ownership worker_view history inspect parts edit access overlay git secrets inherited route layer",
}


def expand(tree: str) -> Iterator[Module]:
    """Yields `a::b` and `a::c` for `a::{b, c}`."""
    head, brace, rest = tree.partition("{")
    prefix = tuple(part for part in head.split(" as ")[0].replace(" ", "").split("::") if part and part != "self")
    if not brace:
        yield prefix
        return
    depth, item = 0, ""
    for letter in rest.rpartition("}")[0] + ",":
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            yield from (prefix + tail for tail in expand(item) if item.strip())
            item = ""
        else:
            item += letter


def paths_in(module: Module, code: str, modules: dict[Module, str]) -> Iterator[Module]:
    """The absolute paths that a file names."""
    uses = re.findall(r"\buse ([^;]+);", code)
    inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;|pub\(in [^)]*\)", "", code))
    for path in (path for tree in uses + inline for path in expand(tree.replace("\n", " "))):
        ups = path.count("super")
        if path[0] == "crate":
            yield path[1:]
        elif ups or module + path[:1] in modules:
            yield module[: len(module) - ups] + path[ups:]


def defining_module(path: Module, modules: dict[Module, str]) -> Module:
    """Follows a folder's `pub use` to the file that has the item."""
    length = max(length for length in range(len(path) + 1) if path[:length] in modules)
    module, item = path[:length], path[length : length + 1]
    exports = "".join(re.findall(r"pub(?:\(\w+\))? use [^;]+;", modules[module]))
    source = next((it for it in paths_in(module, exports, modules) if item and it[-1:] == item), None)
    return defining_module(source, modules) if source and source != path else module


def main() -> int:
    modules: dict[Module, str] = {}
    for file in Path("src").rglob("*.rs"):
        module = tuple(part for part in file.with_suffix("").parts[1:] if part not in ("mod", "lib"))
        if "tests" not in module:
            modules[module] = re.sub(r"//.*", "", re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0])

    faults: set[str] = set()
    siblings: dict[Module, set[Module]] = {}
    for user, code in modules.items():
        for used in {defining_module(path, modules) for path in paths_in(user, code, modules)}:
            shared = next((n for n, (one, other) in enumerate(zip(user, used)) if one != other), None)
            if shared is None:
                continue
            siblings.setdefault(user[: shared + 1], set()).add(used[: shared + 1])
            order = LAYERS.get(user[:shared], "").split()
            if order and used[shared] not in order[order.index(user[shared]) :]:
                faults.add(f"{'::'.join(user)} uses {'::'.join(used)}, which is not below it")
    try:
        TopologicalSorter(siblings).prepare()
    except CycleError as circle:
        faults.add("a circle: " + " <- ".join("::".join(module) for module in circle.args[1]))
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
