"""Real servers on free loopback ports, and a plain NATS client to stand beside the SDK."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import nats

import harken

PACKAGE = Path(__file__).resolve().parents[1]
REPOSITORY = PACKAGE.parents[1]
PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def harken_binary():
    assert "HARKEN_BIN" in os.environ, "set HARKEN_BIN to a harken binary, or run scripts/test"
    return os.path.abspath(os.environ["HARKEN_BIN"])


class Server:
    def __init__(self, folder, command):
        self.folder, self.command = folder, command
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        with open(self.folder / "output", "ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output, process_group=0
            )

        def is_up():
            assert self.process.poll() is None, (self.folder / "output").read_text()
            with contextlib.suppress(OSError):
                return self.is_ready()

        try:
            until(is_up)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        """With the NATS server that a broker has started."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Nats(Server):
    def __init__(self, folder, config="jetstream {}"):
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        folder.mkdir(parents=True)
        (folder / "nats.conf").write_text(config)
        program = shutil.which("nats-server") or "/usr/sbin/nats-server"
        place = ["-a", "127.0.0.1", "-p", str(self.port), "-sd", "."]
        super().__init__(folder, [program, "-c", "nats.conf", *place])

    def is_ready(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class Broker(Server):
    def __init__(self, folder, *arguments, on=None):
        self.http, listen = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        self.url = on or f"nats://{listen}"
        place = ["--nats", on] if on else ["--listen", listen]
        command = [harken_binary(), "serve", "--dir", ".", "--http", self.http]
        super().__init__(folder, [*command, *place, *arguments])

    def is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"http://{self.http}/healthz", timeout=PATIENCE).close()
        except urllib.error.HTTPError as unready:
            unready.close()
            return False
        return True

    def needs_a_login(self):
        try:
            harken.connect(self.url).close()
        except harken.Error as error:
            return isinstance(error, harken.LoginError)
        return False


def plainly(url, work):
    """Runs `work` with a plain NATS connection."""

    async def run():
        async with await nats.connect(url) as plain:
            outcome = await work(plain)
            # nats-py's first ping can overtake what it has buffered.
            await plain.flush()
            await plain.flush()
            return outcome

    return asyncio.run(run())
