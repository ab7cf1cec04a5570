"""Builds and installs the programs that are measured, and runs them."""

import json
import os
import random
import resource
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benches/peers"
CACHE = Path(os.environ.get("FLOWACT_BENCH_CACHE") or Path.home() / ".cache/flowact-bench")
LONGEST_SECONDS = 600
SQLITE = "store.db"
TURNS = 10

Figures = dict[str, float]


def median(measure: Callable[[], Figures], times: int = 5) -> Figures:
    samples = [measure() for _ in range(times)]
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def least(first: Callable[[], Figures], second: Callable[[], Figures], times: int) -> tuple[Figures, Figures]:
    """The two take turns, so that a machine that slows down for a while does not look like a difference."""
    pairs = [(first(), second()) for _ in range(times)]
    before, after = ({name: min(pair[side][name] for pair in pairs) for name in pairs[0][side]} for side in (0, 1))
    return before, after


def build(*arguments: str | Path) -> dict[str, str]:
    """The executables that a cargo command makes, by name."""
    command = ["cargo", *arguments, "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return {made["target"]["name"]: made["executable"] for made in map(json.loads, lines) if made.get("executable")}


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on a disk. The system's temporary one may be in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


def figures(*command: object, cores: int | None = None) -> Figures:
    """What a command prints when it runs in an empty folder, with no settings from the environment."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with scratch() as folder:
        printed = subprocess.check_output(
            list(map(str, command)),
            cwd=folder,
            env={},
            timeout=LONGEST_SECONDS,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
    return dict(json.loads(printed))


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Programs:
    """A peer is installed when it is first needed."""

    def __init__(self, profile: str) -> None:
        CACHE.mkdir(parents=True, exist_ok=True)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.built = build("bench", "--no-run", "--profile", profile, "--bench", "workloads", "--bench", "load")

    @cached_property
    def python(self) -> Path:
        python = CACHE / "venv/bin/python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", CACHE / "venv"], check=True)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"]
        subprocess.run([python, *install, PEERS / "requirements.txt"], check=True)
        return python

    @cached_property
    def rust_peers(self) -> str:
        manifest = PEERS / "rust/Cargo.toml"
        return build("build", "--release", "--manifest-path", manifest, "--target-dir", CACHE / "target")["peers"]

    @cached_property
    def restate(self) -> Path:
        """The folder with its service and its packages."""
        folder = CACHE / "restate"
        shutil.copytree(PEERS / "restate", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"], cwd=folder, check=True)
        return folder

    def flowact(self, *arguments: object, cores: int | None = None) -> Figures:
        return figures(self.built["workloads"], *arguments, cores=cores)

    def langgraph(self, *arguments: object) -> Figures:
        return figures(self.python, PEERS / "with_langgraph.py", *arguments)

    def autogen(self, *arguments: object) -> Figures:
        return figures(self.python, PEERS / "with_autogen.py", *arguments)

    def rust_peer(self, name: str, size: int) -> Figures:
        return figures(self.rust_peers, name, size)

    def load(self) -> str:
        """The load benchmark's table. Its exit status also tells of missed targets, which the table shows."""
        done = subprocess.run([self.built["load"]], check=False, stdout=subprocess.PIPE, text=True)
        if "Added at the 99th percentile" not in done.stdout:
            sys.exit(f"the load benchmark ended early:\n{done.stdout}")
        return done.stdout.rstrip()

    @contextmanager
    def stand_in(self, manner: str = "whole") -> Iterator[str]:
        """The URL of a model in a process of its own. `whole` answers in 50 ms; load/model.rs has the others."""
        command = [self.built["workloads"], "stand-in", str(LONGEST_SECONDS)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as model:
            try:
                url = model.stdout.readline().strip() if model.stdout else ""
                # Without a URL, flowact would turn to the real provider.
                if not url.startswith("http://127.0.0.1:"):
                    sys.exit("the stand-in model did not start")
                yield f"{url}/{manner}"
            finally:
                model.kill()

    def batch(self, url: str, conversations: int, turns: int, at_once: int) -> Figures:
        """The CPU time for each row, of a whole `flowact batch` process with its default store."""
        letters = string.ascii_letters + string.digits
        rows = [{"id": n, "text": "".join(random.choices(letters, k=200))} for n in [*range(conversations)] * turns]
        command = [self.built["flowact"], "batch", "chat.yaml", "rows.jsonl", "--id-field", "id"]
        command += ["--concurrency", str(at_once), "--model", "openai/stand-in"]
        with scratch() as folder, (folder / "answers.jsonl").open("w+") as answers:
            (folder / "chat.yaml").write_text("{kind: chat, input: {text: string}, stream: false}")
            (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
            before = children_cpu()
            done = subprocess.run(
                command, cwd=folder, env={"OPENAI_BASE_URL": url}, stdout=answers, stderr=subprocess.PIPE, check=False
            )
            spent = children_cpu() - before
            answers.seek(0)
            if sum(json.loads(line)["status"] == "done" for line in answers) != len(rows):
                sys.exit(f"the batch failed: {done.stderr.decode()}")
        return {"cpu": spent / len(rows)}
