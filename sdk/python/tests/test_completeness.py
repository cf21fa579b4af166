"""The SDK keeps up with the protocol, and the blocking client with the async one."""

import ast
import inspect
import re
import tomllib

import pytest
from servers import PACKAGE, REPOSITORY

import harken

SENDERS = {"call", "ask", "ask_list", "send", "start", "run", "_request", "Listing"}


def documented_verbs(page):
    """The first column of each table of verbs."""
    tables = [table for table in page.split("\n\n") if table.startswith("| verb |")]
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return {verb for cell in cells for verb in re.findall("`(.+?)`", cell)}


def sent_verbs():
    """The first string that each call of a sending function is given."""
    verbs = set()
    for path in (PACKAGE / "src").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] in SENDERS:
                given = [it.value for it in call.args if isinstance(it, ast.Constant)]
                verbs.update([it for it in given if isinstance(it, str)][:1])
    return verbs


def test_each_verb_of_the_protocol_has_a_method():
    verbs = documented_verbs((REPOSITORY / "docs/protocol.md").read_text())
    assert {"subscribe", "fetch"} <= verbs
    assert sent_verbs() == verbs, "add a method in src/harken/_verbs, and a line in _blocking.py"


@pytest.mark.parametrize("name", ["Client", "Publisher", "Stream", "Envelopes"])
def test_a_blocking_class_has_all_that_its_async_twin_has(name):
    blocking, twin = getattr(harken, name), getattr(harken, f"Async{name}")

    def public(kind):
        return {member for member in dir(kind) if not member.startswith("_")}

    assert public(blocking) == public(twin)
    for member in public(twin):
        if inspect.isfunction(method := getattr(twin, member)):
            own = getattr(blocking, member)
            assert (own.__name__, bool(own.__doc__)) == (member, True)
            assert inspect.signature(own).parameters == inspect.signature(method).parameters


def test_the_manual_names_each_method():
    page = (REPOSITORY / "docs/python.md").read_text()
    methods = [name for name in dir(harken.Client) if not name.startswith("_")]
    assert [name for name in methods if not re.search(rf"[`.]{name}[`(]", page)] == []


def test_the_version_is_the_brokers():
    package = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    workspace = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
    assert package["version"] == workspace["version"]
