"""A hash of the code behind a network, loss or layout, by which two versions of it are told apart."""

import ast
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from xxhash import xxh3_64_hexdigest


def source_hash(target: Any, module_name: str) -> str:
    """Of the file that defines `target`, that of `module_name`, and the user's own files that they import."""
    texts = set()
    for name in {module_name, getattr(target, "__module__", module_name)}:
        file = getattr(sys.modules.get(name), "__file__", None)
        if _is_ours(name) and not _is_ours(module_name):
            continue
        if file and file.endswith(".py") and Path(file).is_file():
            texts |= {
                "\n".join(path.read_bytes().decode("latin-1").splitlines()) for path in _own_files(Path(file), name)
            }
        else:  # A notebook has no file.
            texts |= set(_bytecode(target, name, set()))
    return joint_hash(texts)


def joint_hash(texts: Iterable[str]) -> str:
    """Eight hexadecimal digits, whatever the order of the texts."""
    return xxh3_64_hexdigest(ascii(sorted(set(texts))).encode())[:8]


def _is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] == "scd"


def _own_files(file: Path, module_name: str) -> set[Path]:
    root = file.parents[module_name.count(".") + (file.stem == "__init__")]
    is_installed = root.name in ("site-packages", "dist-packages")

    def is_own(parts: tuple[str, ...]) -> bool:
        if _is_ours(module_name):
            return parts[:2] == ("scd", "models")
        return parts[0] != "scd" and (not is_installed or parts[0] == module_name.partition(".")[0])

    found, waiting = {file}, [file]
    while waiting:
        for parts in filter(is_own, _imports(waiting.pop(), root)):
            for path in (root.joinpath(*parts[:-1], f"{parts[-1]}.py"), root.joinpath(*parts, "__init__.py")):
                if path not in found and path.is_file():
                    found.add(path)
                    waiting.append(path)
    return found


def _imports(file: Path, root: Path) -> Iterator[tuple[str, ...]]:
    """Each dotted name that may be a module, also of imports inside functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = file.relative_to(root).parts[: -node.level] if node.level else ()
            module = (*package, *(node.module.split(".") if node.module else ()))
            yield from filter(None, [module, *((*module, alias.name) for alias in node.names)])


def _bytecode(target: Any, module_name: str, seen: set[int]) -> Iterator[str]:
    """Of a class or function, and of those beside it that it names."""
    if id(target) in seen:
        return
    seen.add(id(target))
    if isinstance(target, CodeType):
        constants = [constant for constant in target.co_consts if not isinstance(constant, CodeType)]
        yield ascii((target.co_code, target.co_names, constants))
        namespace = vars(sys.modules[module_name]) if module_name in sys.modules else {}
        named = {name: namespace[name] for name in target.co_names if name in namespace}
        yield ascii({name: value for name, value in named.items() if isinstance(value, int | float | str)})
        parts = [*target.co_consts, *named.values()]
    elif isinstance(target, type | FunctionType) and target.__module__ == module_name:
        parts = [*vars(target).values(), *target.__bases__] if isinstance(target, type) else [target.__code__]
    else:
        return
    for part in parts:
        yield from _bytecode(part, module_name, seen)
