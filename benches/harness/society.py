"""A society of 10,000 agents, beside autogen-core, beside a tenth of itself, and against a branch of it."""

from collections.abc import Callable

from .programs import Programs
from .service import Row
from .tables import number, verdict

AGENTS = 10_000


def ticks(programs: Programs) -> list[Row]:
    with programs.stand_in() as url:
        small, large = (programs.flowact("society", agents, url) for agents in (AGENTS // 10, AGENTS))
        peer = programs.autogen("society", AGENTS, url)["cpu"]

    def row(figure: str, cost: float, other: float, target: str, most: float) -> Row:
        measured = f"{number(cost)} s against {number(other)} s: {cost / other:.2f}×"
        return figure, measured, verdict(target, cost / other <= most)

    return [
        row("A tick of 10,000 agents, against autogen-core", large["cpu"], peer, "10× less", 0.1),
        row("The same, against 1,000 agents", large["cpu"], small["cpu"], "within 12×", 12),
        row("A branch after ten ticks, against one tick", large["branch"], large["cpu"], "less", 1),
    ]


WORKLOADS: dict[str, Callable[[Programs], list[Row]]] = {"society-ticks": ticks}
