"""The SDK inside other programs: installed, interrupted, forked, and under a running loop."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import nats
import pytest
from servers import PACKAGE, PATIENCE

import harken


def python(code, url, **options):
    environment = os.environ | {"NATS_URL": url, "PYTHONPATH": str(PACKAGE / "src")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-u", "-c", code], env=environment, **pipes, **options)


def test_the_wheel_works_outside_the_checkout_and_without_pandas(broker, tmp_path):
    def run(*command):
        environment = {"NATS_URL": broker.url, "PATH": os.environ["PATH"]}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr

    build = ["-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", PACKAGE]
    output = run(sys.executable, *build)
    assert "Successfully built" in output, output
    (wheel,) = tmp_path.glob("harken_sdk-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "harken/py.typed" in archive.namelist()
        assert not [name for name in archive.namelist() if "test" in name]

    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    bare = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", bare, "install", "--no-deps", "--no-index", wheel)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "nats").symlink_to(Path(nats.__file__).parent)
    (tmp_path / "trades.py").write_text((PACKAGE / "examples/trades.py").read_text())
    printed = run(bare, "trades.py")
    assert printed == "Trade(symbol='ACME', price=101.5)\nTrade(symbol='ZED', price=250.0)\n"
    printed = run(bare, "-c", "import harken; harken.connect().results('dear').to_frame()")
    assert printed.endswith("pip install 'harken-sdk[pandas]'\n")


def test_the_blocking_client_works_where_a_loop_runs(broker, subject):
    async def cell():
        with harken.connect(broker.url, owner=subject) as client:
            results = client.watch("all", f"from {subject}")
            client.publish_many(subject, [{"n": 1}])
            return results.next(PATIENCE)["n"], len(client.query(f"from {subject}").to_frame())

    assert asyncio.run(cell()) == (1, 1)


def test_ctrl_c_interrupts_a_wait_and_loses_nothing(client, subject):
    results = client.watch("all", f"from {subject}")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for n in range(5):
            client.publish(subject, {"n": n})
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
                results.take(100)
    finally:
        signal.signal(signal.SIGINT, before)
    assert [it["n"] for it in results.take(5)] == list(range(5))


def test_ctrl_c_ends_a_program_cleanly_and_what_it_queued_is_stored(broker, client, subject):
    code = f"""if True:
        import harken, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = harken.connect(owner="{subject}")
        publisher = client.publisher()
        try:
            print("waiting")
            for result in client.tail("silent"):
                pass
        finally:
            publisher.publish("{subject}", {{}})
    """
    with python(code, broker.url) as program:
        assert program.stdout.readline() == "waiting\n"
        program.send_signal(signal.SIGINT)
        _, errors = program.communicate(timeout=PATIENCE)
    assert errors.endswith("KeyboardInterrupt\n") and errors.count("Traceback") == 1, errors
    assert client.count(f"from {subject}") == 1


def test_a_forked_child_is_told_to_connect_again(broker):
    code = """if True:
        import harken, os
        client = harken.connect()
        if os.fork():
            os.wait()
            print(client.ping() != "")
        else:
            try:
                client.ping()
            except harken.ClosedError:
                print(harken.connect().ping() != "")
    """
    with python(code, broker.url) as program:
        assert program.communicate(timeout=PATIENCE)[0] == "True\nTrue\n"
