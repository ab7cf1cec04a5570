"""Figures as the manual shows them."""

import datetime
import os
import platform
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

Unit = Callable[[float], str]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def microseconds(seconds: float) -> str:
    return f"{number(seconds * 1e6)} µs"


def size(count: float) -> str:
    return f"{count:,.0f} bytes" if count < 1e5 else f"{number(count / 1e6)} MB"


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def markdown(header: str, alignment: str, rows: Iterable[Iterable[str]]) -> str:
    return "\n".join([header, alignment, *(f"| {' | '.join(row)} |" for row in rows)])


def machine(profile: str) -> str:
    def field(file: str, name: str) -> str:
        lines = Path(file).read_text().splitlines()
        return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), platform.machine())

    memory = int(field("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    rust = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    return (
        f"Measured on {datetime.datetime.now(datetime.UTC):%Y-%m-%d}, with {len(os.sched_getaffinity(0))} cores of "
        f"{field('/proc/cpuinfo', 'model name')} and {memory:.0f} GiB, on Linux, Rust {rust} and Python "
        f"{platform.python_version()}. flowact was built with the `{profile}` profile."
    )
