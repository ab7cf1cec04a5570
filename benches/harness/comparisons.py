"""The same work on flowact and on its peers."""

from collections.abc import Callable
from dataclasses import dataclass

from . import servers
from .programs import SQLITE, TURNS, Programs, median
from .tables import Unit, markdown, microseconds, number, size, verdict

STEPS = 200_000
CONVERSATIONS = 1_000
# LangGraph's `durability`: by default it stores each step, and with `exit` only the end of a run.
DURABILITIES = {"async": "LangGraph", "exit": "LangGraph, `exit`"}


@dataclass
class Peer:
    name: str
    cost: float
    # The least that its cost should be, as a multiple of flowact's.
    target: float | None = None


@dataclass
class Comparison:
    work: str
    unit: Unit
    cost: float
    peers: list[Peer]
    plotted: bool = True


def file_steps(programs: Programs) -> list[Comparison]:
    def on(store: str, name: str) -> Comparison:
        cost = median(lambda: programs.flowact("steps", STEPS, store))["wall"]
        peers = [
            Peer(peer, median(lambda: programs.langgraph("steps", 2_000, store, mode), 3)["wall"], 100)  # noqa: B023
            for mode, peer in DURABILITIES.items()
        ]
        return Comparison(f"A graph step from a flow file, {name}", microseconds, cost, peers, store == SQLITE)

    return [on("memory", "in memory"), on(SQLITE, "on SQLite")]


def rust_steps(programs: Programs) -> list[Comparison]:
    peers = [
        Peer("graph-flow", median(lambda: programs.rust_peer("graph-flow-steps", STEPS))["wall"], 1 / 3),
        Peer("A bare actix ask", median(lambda: programs.rust_peer("actix-asks", STEPS))["wall"]),
    ]
    cost = median(lambda: programs.flowact("rust-steps", STEPS))["wall"]
    return [Comparison("A graph step in Rust, in memory", microseconds, cost, peers)]


def chat(programs: Programs) -> list[Comparison]:
    with programs.stand_in() as url:
        cost = median(lambda: programs.batch(url, CONVERSATIONS, TURNS, CONVERSATIONS), 3)["cpu"]
        bare = median(lambda: programs.flowact("bare-calls", CONVERSATIONS, url), 3)["cpu"]
        peers = [
            Peer(peer, programs.langgraph("chats", CONVERSATIONS, SQLITE, mode, url)["cpu"], 25)
            for mode, peer in DURABILITIES.items()
        ]
    peers.append(Peer("Bare reqwest calls", bare, 1 / 2.5))
    with programs.stand_in("uneven") as url:
        slower = programs.batch(url, CONVERSATIONS, TURNS, CONVERSATIONS)["cpu"]
        slower_bare = Peer("Bare reqwest calls", programs.flowact("bare-calls", CONVERSATIONS, url)["cpu"], 1 / 2)
    return [
        Comparison("CPU for a batch's chat turn, on SQLite", microseconds, cost, peers),
        Comparison("The same with a slower model", microseconds, slower, [slower_bare], False),
    ]


def hosted(programs: Programs) -> list[Comparison]:
    with programs.stand_in() as url:
        with servers.flowact(programs, url, stream=False) as server:
            cost = server.cost(programs, "clients", 500)["cpu"]
        with servers.restate(programs, url) as server:
            peer = Peer("Restate", server.cost(programs, "clients", 500)["cpu"], 15)
    return [Comparison("CPU for a hosted durable turn", microseconds, cost, [peer])]


def streaming(programs: Programs) -> list[Comparison]:
    with programs.stand_in("long") as url:
        with servers.flowact(programs, url, stream=True) as server:
            cost = server.cost(programs, "streaming-clients", 200)["cpu"]
        with servers.bare_proxy(programs, url) as server:
            peer = Peer("A bare proxy", server.cost(programs, "streaming-clients", 200)["cpu"], 1 / 2)
    return [Comparison("CPU for a turn that streams 200 tokens", microseconds, cost, [peer], False)]


def long_history(programs: Programs) -> list[Comparison]:
    with programs.stand_in() as url:
        cost = median(lambda: programs.flowact("long-chats", 100, url), 3)["cpu"]
        peer = Peer("Bare reqwest calls", median(lambda: programs.flowact("long-bare-calls", 100, url), 3)["cpu"], 1 / 2)
    return [Comparison("CPU for a turn after 400 others", microseconds, cost, [peer], False)]


def asks(programs: Programs) -> list[Comparison]:
    lone, many = (median(lambda: programs.autogen("asks", 5_120, pairs), 3)["wall"] for pairs in (1, 256))  # noqa: B023

    def compared(work: str, workload: str, count: int, peer: float, target: float) -> Comparison:
        cost = median(lambda: programs.flowact(workload, count), 3)["wall"]
        return Comparison(work, microseconds, cost, [Peer("autogen-core", peer, target)], workload == "asks")

    return [
        compared("An ask between two instances, in memory", "asks", 50_000, lone, 40),
        compared("The same across threads, 256 in flight", "many-asks-apart", 102_400, many, 25),
        compared("The same across threads, one in flight", "asks-apart", 20_000, lone, 5),
    ]


def storage(programs: Programs) -> list[Comparison]:
    peers = [
        Peer(peer + about, programs.langgraph("conversation", 400, SQLITE, mode, channel)["bytes"])
        for channel, about in {"whole": "", "delta": ", delta channel"}.items()
        for mode, peer in DURABILITIES.items()
    ]
    stored = programs.flowact("conversation", 400, SQLITE)["bytes"]
    return [Comparison("The store of a 400-turn chat", size, stored, peers)]


WORKLOADS: dict[str, Callable[[Programs], list[Comparison]]] = {
    "file-steps": file_steps,
    "rust-steps": rust_steps,
    "chat": chat,
    "hosted": hosted,
    "streaming": streaming,
    "long-history": long_history,
    "asks": asks,
    "storage": storage,
}


def multiple(ratio: float) -> str:
    return f"{number(ratio)}× less" if ratio >= 1 else f"{number(1 / ratio)}× more"


def table(comparisons: list[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        lead = [comparison.work, comparison.unit(comparison.cost)]
        for peer in comparison.peers:
            ratio, judged = peer.cost / comparison.cost, ""
            if target := peer.target:
                judged = verdict(f"{target:g}× less" if target > 1 else f"within {1 / target:g}×", ratio >= target)
            rows.append([*lead, peer.name, comparison.unit(peer.cost), multiple(ratio), judged])
            lead = ["", ""]
    header = "| Work | flowact | Peer | Its cost | flowact's is | Target |"
    return markdown(header, "|---|--:|---|--:|--:|---|", rows)
