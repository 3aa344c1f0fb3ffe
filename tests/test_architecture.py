"""Rules for every module, such as those of docs/development.md on what may import what."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import tlgee

PACKAGE = Path(tlgee.__file__).parent
MANUAL = Path(__file__).parents[1] / "docs" / "development.md"
TREES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}
# The first cell of each row of the manual's table names one layer's files and folders.
LAYERS = [
    re.findall(r"`(\S+?)(?:\.py|/)`", line.split("|")[1])
    for line in MANUAL.read_text("utf-8").split("## Architecture")[1].split("\n## ")[0].splitlines()
    if line.startswith("| `")
]


def layer_of(parts):
    name = "/".join(parts)
    matches = [
        (len(entry), rank)
        for rank, layer in enumerate(LAYERS)
        for entry in layer
        if re.fullmatch(entry.replace("*", r"\w+") + "(/.*)?", name)
    ]
    assert matches, f"{name} is not in the manual's table"
    return max(matches)[1]


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


MODULES = [path for path in TREES if path != Path("__init__.py")]


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_a_module_imports_no_later_layer_and_no_private_name(path):
    own = layer_of(path.with_suffix("").parts)
    for package, *parts in imports(TREES[path]):
        if package == "tlgee":
            assert layer_of(parts) <= own, ".".join(parts)
            assert not any(map(is_private, parts[1:])), ".".join(parts)


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_a_module_reads_no_private_attribute_that_it_does_not_set(path):
    nodes = list(ast.walk(TREES[path]))
    defined = {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    foreign = {n.attr for n in attributes if is_private(n.attr) and ast.unparse(n.value) != "self"}
    assert foreign <= defined


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_a_module_patches_no_object(path):
    source = ast.unparse(TREES[path])
    assert not re.search(r"setattr|(vars\([\w.]+\)|__dict__)(\.update|\[[^]]*\] =)", source)


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_a_modules_annotations_can_be_read(path):
    """Editors and mocks call `inspect.signature`, which evaluates them."""
    module = import_module(
        ".".join(["tlgee", *path.with_suffix("").parts]).removesuffix(".__init__")
    )
    owners = [module, *filter(inspect.isclass, vars(module).values())]
    for owner in owners:
        for function in filter(inspect.isfunction, vars(owner).values()):
            if function.__module__ == module.__name__ and "<" not in function.__code__.co_filename:
                assert isinstance(function.__annotations__, dict)
