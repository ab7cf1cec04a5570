"""The servers whose CPU time is compared, each on loopback in an empty folder."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .programs import TURNS, Figures, Programs, scratch

START_SECONDS = 60


@dataclass
class Server:
    # Takes a message for the conversation `{id}`.
    url: str
    processes: list[int]

    def cpu(self) -> float:
        fields = (Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split() for process in self.processes)
        return sum(int(user) + int(system) for user, system in (it[11:13] for it in fields)) / os.sysconf("SC_CLK_TCK")

    def cost(self, programs: Programs, clients: str, conversations: int) -> Figures:
        """For each turn, after as many other conversations have warmed the server up."""
        programs.flowact(clients, conversations, self.url.replace("{id}", "warm{id}"))
        before = self.cpu()
        programs.flowact(clients, conversations, self.url)
        return {"cpu": (self.cpu() - before) / conversations / (TURNS if clients == "clients" else 1)}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def listening(port: int, folder: Path, *command: object, **variables: str) -> Iterator[int]:
    """The id of a process, once it takes connections."""
    arguments, log = list(map(str, command)), folder / f"{port}.log"
    with log.open("w") as out, subprocess.Popen(arguments, cwd=folder, env=variables, stdout=out, stderr=out) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not takes_connections(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{arguments[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.kill()


def takes_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def flowact(programs: Programs, model: str, stream: bool) -> Iterator[Server]:
    with scratch() as folder:
        (folder / "chat.yaml").write_text(json.dumps({"kind": "chat", "input": {"text": "string"}, "stream": stream}))
        port, settings = free_port(), ["--flows", ".", "--model", "openai/stand-in"]
        command = [programs.built["flowact"], "serve", "--listen", f"127.0.0.1:{port}", *settings]
        with listening(port, folder, *command, OPENAI_BASE_URL=model) as process:
            yield Server(f"http://127.0.0.1:{port}/v1/flows/chat/instances/{{id}}/messages", [process])


@contextmanager
def bare_proxy(programs: Programs, model: str) -> Iterator[Server]:
    port = free_port()
    with scratch() as folder, listening(port, folder, programs.built["workloads"], "bare-proxy", port, model) as process:
        yield Server(f"http://127.0.0.1:{port}/{{id}}", [process])


@contextmanager
def restate(programs: Programs, model: str) -> Iterator[Server]:
    """Its server and the service together, with default settings but for addresses, logging and telemetry."""
    service, ingress, admin, fabric = (free_port() for _ in range(4))
    binary = next(programs.restate.glob("node_modules/@restatedev/restate-server-*/bin/restate-server"))
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "warn",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{fabric}",
        "RESTATE_ADVERTISED_ADDRESS": f"http://127.0.0.1:{fabric}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{ingress}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
    }
    with scratch() as folder, ExitStack() as running:
        node = [shutil.which("node"), programs.restate / "service.js", service, model]
        processes = [
            running.enter_context(listening(service, folder, *node, RESTATE_LOGGING="WARN")),
            running.enter_context(listening(ingress, folder, binary, **settings)),
        ]
        body, headers = json.dumps({"uri": f"http://127.0.0.1:{service}"}).encode(), {"content-type": "application/json"}
        register = urllib.request.Request(f"http://127.0.0.1:{admin}/deployments", body, headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(register, timeout=START_SECONDS).close()
        yield Server(f"http://127.0.0.1:{ingress}/chat/{{id}}/say", processes)
