"""What it costs an instance to live long."""

from collections.abc import Callable

from .programs import SQLITE, Programs, least, scratch
from .service import Row
from .tables import microseconds, size, verdict


def compared(figure: str, before: float, after: float, most: float) -> Row:
    times = f"{microseconds(after)} against {microseconds(before)}: {after / before:.2f}×"
    return figure, times, verdict(f"within {most:g}×", after / before <= most)


def waking(programs: Programs) -> list[Row]:
    def tenfold(workload: str, small: int, figure: str) -> Row:
        short, long = least(
            lambda: programs.flowact(workload, small, SQLITE), lambda: programs.flowact(workload, small * 10, SQLITE), 3
        )
        return compared(figure, short["cpu"], long["cpu"], 12)

    return [
        tenfold("waking-agent", 50, "Waking an agent after 500 steps, against 50"),
        tenfold("waking-interview", 200, "An answer in a chat with a person at round 2,000, against 200"),
    ]


def answers(programs: Programs) -> list[Row]:
    few, many = least(
        lambda: programs.flowact("answers", 500, SQLITE), lambda: programs.flowact("answers", 5_000, SQLITE), 3
    )
    return [
        compared("An answer to one of 5,000 open questions, against 500", few["brief"], many["brief"], 1.5),
        compared("The same, with a list of all the others in return", few["whole"], many["whole"], 10),
    ]


def ticks(programs: Programs) -> list[Row]:
    each = programs.flowact("ticks", 100_000, SQLITE)
    return [compared("Tick 100,000 of an instance that wakes itself, against 1,000", each["early"], each["late"], 1.5)]


def delayed(programs: Programs) -> list[Row]:
    with scratch() as folder:
        empty, full = folder / "none.db", folder / "million.db"
        programs.flowact("create-delayed", 0, empty)
        programs.flowact("create-delayed", 1_000, full)
        none, million = least(
            lambda: programs.flowact("start-with-delayed", 20, empty),
            lambda: programs.flowact("start-with-delayed", 20, full),
            5,
        )
    peaks = f"{size(million['bytes'])} against {size(none['bytes'])}"
    return [
        compared("Start-up with 1,000,000 delayed messages, against none", none["cpu"], million["cpu"], 2),
        ("Peak memory then", peaks, verdict("within 20 MB", million["bytes"] - none["bytes"] <= 2e7)),
    ]


WORKLOADS: dict[str, Callable[[Programs], list[Row]]] = {
    workload.__name__: workload for workload in [waking, answers, ticks, delayed]
}
