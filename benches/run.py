#!/usr/bin/env python3
"""Measures flowact and its peers in one run, and prints the tables of docs/performance.md."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from harness import comparisons, growth, longevity, plot, service, society
from harness.programs import ROOT, Programs
from harness.tables import machine

PAGE = ROOT / "docs/performance.md"
PLOT = ROOT / "docs/images/performance.svg"
TABLES: dict[str, Iterable[str]] = {
    "peers": comparisons.WORKLOADS,
    "growth": growth.WORKLOADS,
    "service": service.WORKLOADS,
    "longevity": longevity.WORKLOADS,
    "society": society.WORKLOADS,
}
Row = TypeVar("Row")


def publish(marker: str, text: str) -> None:
    between = re.compile(f"(?<=<!-- {marker} -->\n).*?(?=<!-- /{marker} -->)", re.DOTALL)
    page, found = between.subn(lambda _: f"{text}\n", PAGE.read_text())
    if found != 1:
        sys.exit(f"{PAGE} has no place for `{marker}`")
    PAGE.write_text(page)


def main() -> None:
    names = [*TABLES, *(name for workloads in TABLES.values() for name in workloads), "load"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these tables or workloads: {', '.join(names)}")
    parser.add_argument("--write", action="store_true", help="put each table that was measured whole into the manual")
    parser.add_argument("--profile", default="release", help="the cargo profile to build flowact with")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(names)}")
    programs, chosen = Programs(options.profile), options.names or [*TABLES, "load"]

    def measure(table: str, workloads: dict[str, Callable[[Programs], list[Row]]]) -> list[Row]:
        rows = []
        for name, workload in workloads.items():
            if table in chosen or name in chosen:
                began = time.monotonic()
                rows += workload(programs)
                print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        return rows

    def show(table: str, text: str) -> None:
        print(text, end="\n\n", flush=True)
        if options.write and table in chosen:
            publish(table, text)
            publish("machine", machine(options.profile))

    print(machine(options.profile), end="\n\n", flush=True)
    if compared := measure("peers", comparisons.WORKLOADS):
        show("peers", comparisons.table(compared))
        if options.write and "peers" in chosen:
            PLOT.write_text(plot.draw(compared))
    if grown := measure("growth", growth.WORKLOADS):
        show("growth", growth.table(grown))
    if served := measure("service", service.WORKLOADS):
        show("service", service.table(served))
    if lived := measure("longevity", longevity.WORKLOADS):
        show("longevity", service.table(lived))
    if simulated := measure("society", society.WORKLOADS):
        show("society", service.table(simulated))
    if "load" in chosen:
        show("load", programs.load())


if __name__ == "__main__":
    main()
