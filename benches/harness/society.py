"""A society of 10,000 agents, beside autogen-core, beside a tenth of itself, and against a branch of it."""

import json
import subprocess
from collections.abc import Callable

from .programs import LONGEST_SECONDS, Figures, Programs, children_cpu, scratch
from .service import Row
from .tables import number, verdict

AGENTS = 10_000
TICKS = 10


def society(programs: Programs, url: str, agents: int, stay_loaded: bool) -> Figures:
    """The CPU time of a tick, and of a branch after the last. Each is from a whole command."""
    with scratch() as folder:

        def command(*arguments: str) -> tuple[bytes, float]:
            before, whole = children_cpu(), [programs.built["flowact"], *arguments]
            variables = {"OPENAI_BASE_URL": url, "FLOWACT_MODEL": "openai/stand-in", "FLOWACT_FLOWS": "."}
            done = subprocess.run(
                whole, cwd=folder, env=variables, capture_output=True, check=True, timeout=LONGEST_SECONDS
            )
            return done.stdout, children_cpu() - before

        (folder / "citizen.yaml").write_text("{use: citizen, stream: false}")
        (folder / "flowact.toml").write_text(f"limits.live_instances = {2 * agents}" if stay_loaded else "")
        run, lived = command("run", "society", "topic=Tea or coffee?", f"agents={agents}", f"ticks={TICKS}", "--json", "-q")
        assert json.loads(run)["usage"]["model_calls"] == agents * TICKS
        return {"tick": lived / TICKS, "branch": command("branch", "", "copy")[1]}


def ticks(programs: Programs) -> list[Row]:
    with programs.stand_in() as url:
        small, large = (society(programs, url, agents, stay_loaded=True) for agents in (AGENTS // 10, AGENTS))
        unloaded = society(programs, url, AGENTS, stay_loaded=False)
        peer = programs.autogen("society", AGENTS, url)["cpu"]

    def row(figure: str, cost: float, other: float, target: str, most: float) -> Row:
        measured = f"{number(cost)} s against {number(other)} s: {cost / other:.2f}×"
        return figure, measured, verdict(target, cost / other <= most)

    return [
        row("A tick of 10,000 agents, against autogen-core", large["tick"], peer, "10× less", 0.1),
        row("The same, against 1,000 agents", large["tick"], small["tick"], "within 12×", 12),
        row("The same with the default `live_instances`", unloaded["tick"], small["tick"], "within 12×", 12),
        row("A branch after ten ticks, against one tick", large["branch"], large["tick"], "less", 1),
    ]


WORKLOADS: dict[str, Callable[[Programs], list[Row]]] = {"society-ticks": ticks}
