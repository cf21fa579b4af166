"""Runs the Python and JavaScript examples of the manual. A `text` block is what one prints."""

import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
import types

from servers import PATIENCE, REPOSITORY, until

import harken

NODE_EXAMPLE = REPOSITORY / "examples/node/client.js"


def examples(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    found = re.findall(rf"```{language}\n(.*?)```\n\n```text\n(.*?)```", text, re.DOTALL)
    assert len(found) == text.count(f"```{language}\n") > 0
    return found


def test_the_python_examples_print_what_the_page_says(own_broker, monkeypatch, capsys):
    monkeypatch.setenv("NATS_URL", own_broker.url)
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for code, expected in examples("python.md", "python"):
        cell = compile(code, "docs/python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(outcome := eval(cell, vars(notebook))):
            asyncio.run(outcome)
        assert capsys.readouterr().out == expected, code


def test_the_node_example_is_shown_as_it_is_and_runs_under_a_policy(own_broker):
    ((code, expected),) = examples("protocol.md", "js")
    assert code == NODE_EXAMPLE.read_text()

    def run(**login):
        environment = os.environ | {"NATS_URL": own_broker.url} | login
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        done = subprocess.run(["node", NODE_EXAMPLE], env=environment, check=False, **options)
        assert (done.stdout, done.returncode) == (expected, 0), done.stderr

    run()
    with harken.connect(own_broker.url, owner="root") as root:
        root.apply_policy("admin root; allow ann on flights; allow ann to publish on flights;")
        password = root.add_user("root").password
    until(own_broker.needs_a_login)
    with harken.connect(own_broker.url, user="root", password=password) as root:
        run(NATS_USER="ann", NATS_PASSWORD=root.add_user("ann").password)
