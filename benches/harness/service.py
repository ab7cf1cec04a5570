"""What one process can hold, and how it shares its cores."""

from collections.abc import Callable

from .programs import SQLITE, Figures, Programs, least, scratch
from .tables import markdown, microseconds, number, size, verdict

Row = tuple[str, str, str]


def idle(programs: Programs) -> list[Row]:
    instance = programs.flowact("idle", 1_000_000)["bytes"]
    return [
        ("One of 1,000,000 live, idle instances", size(instance), verdict("under 3 KB", instance < 3_000)),
        ("One of 1,000,000 bare actix actors", size(programs.rust_peer("actix-idle", 1_000_000)["bytes"]), ""),
    ]


def waiting(programs: Programs) -> list[Row]:
    with scratch() as folder:
        created = programs.flowact("create-waiting", 100_000, folder / SQLITE)["bytes"]
        recovered = programs.flowact("recover-waiting", 100_000, folder / SQLITE)
    peaks = {"100,000 runs come to wait for a person": created, "restarting with them": recovered["bytes"]}
    return [
        *((f"Peak memory while {name}", size(peak), verdict("under 100 MB", peak < 1e8)) for name, peak in peaks.items()),
        ("Restarting with them, and answering one", f"{number(recovered['wall'])} s", ""),
    ]


def long_chat(programs: Programs) -> list[Row]:
    short, long = (programs.flowact("windowed-conversation", turns, SQLITE)["bytes"] for turns in (400, 4_000))
    return [("The store of a 4,000-turn chat", size(long), verdict("about 10× that of 400 turns", long < 11 * short))]


def cores(programs: Programs) -> list[Row]:
    def on(count: int) -> Figures:
        return programs.flowact("independent", 5_000, cores=count)

    one, two = least(lambda: on(1), lambda: on(2), 5)
    gain = one["wall"] / two["wall"]
    return [("Throughput of two cores against one", f"{gain:.2f}×", verdict("at least 1.8×", gain >= 1.8))]


def neighbour(programs: Programs) -> list[Row]:
    reply = programs.flowact("neighbour", 2_000)
    times = f"{microseconds(reply['median'])}, {microseconds(reply['p99'])}"
    return [("A reply beside a busy instance: median, and 99th percentile", times, "")]


WORKLOADS: dict[str, Callable[[Programs], list[Row]]] = {
    "idle": idle,
    "waiting": waiting,
    "long-chat": long_chat,
    "cores": cores,
    "neighbour": neighbour,
}


def table(rows: list[Row]) -> str:
    return markdown("| Figure | Measured | Target |", "|---|--:|---|", rows)
