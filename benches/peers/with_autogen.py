"""autogen-core's side of the comparisons: given a workload and its size, it prints its figures as JSON."""

import asyncio
import json
import sys
import time
from dataclasses import dataclass

import aiohttp
import uvloop
from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, rpc


@dataclass
class Count:
    n: int


class Successor(RoutedAgent):
    @rpc
    async def count(self, message: Count, ctx: MessageContext) -> Count:
        return Count(message.n + 1)


class Asker(RoutedAgent):
    @rpc
    async def count_to(self, message: Count, ctx: MessageContext) -> Count:
        count = Count(0)
        while count.n < message.n:
            count = await self.send_message(count, AgentId("successor", self.id.key))
        return count


@dataclass
class Words:
    text: str


class Citizen(RoutedAgent):
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        super().__init__("Hears its neighbours, and remembers its last three ticks.")
        self.session, self.url = session, f"{url}/chat/completions"
        self.history: list[dict[str, str]] = []

    @rpc
    async def hear(self, message: Words, ctx: MessageContext) -> Words:
        self.history.append({"role": "user", "content": message.text})
        messages = [{"role": "system", "content": "You welcome change."}, *self.history[-7:]]
        async with self.session.post(self.url, json={"model": "stand-in", "messages": messages}) as response:
            self.history.append((await response.json())["choices"][0]["message"])
        return Words(self.history[-1]["content"])


async def society(agents: int, url: str, ticks: int = 10) -> dict[str, float]:
    runtime, seats, said = SingleThreadedAgentRuntime(), asyncio.Semaphore(256), [Words("")] * agents

    async def speak(number: int) -> Words:
        heard = "".join(f"A neighbour says: {said[other % agents].text}\n\n" for other in (number - 1, number + 1))
        async with seats:
            words: Words = await runtime.send_message(Words(f"{heard}Tea or coffee?"), AgentId("citizen", str(number)))
        return words

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await Citizen.register(runtime, "citizen", lambda: Citizen(session, url))
        runtime.start()
        began = time.process_time()
        for _ in range(ticks):
            said = await asyncio.gather(*map(speak, range(agents)))
        spent = time.process_time() - began
        await runtime.stop()
    assert all(len(words.text) == 200 for words in said)
    return {"cpu": spent / ticks}


async def asks(count: int, pairs: int) -> dict[str, float]:
    runtime = SingleThreadedAgentRuntime()
    await Successor.register(runtime, "successor", lambda: Successor("Adds one."))
    await Asker.register(runtime, "asker", lambda: Asker("Asks until it has counted far enough."))
    runtime.start()
    began, goal = time.perf_counter(), Count(count // pairs)
    counted = await asyncio.gather(*(runtime.send_message(goal, AgentId("asker", str(pair))) for pair in range(pairs)))
    assert counted == [goal] * pairs
    took = time.perf_counter() - began
    await runtime.stop()
    return {"wall": took / (goal.n * pairs)}


if __name__ == "__main__":
    name, size, more = sys.argv[1:]
    print(json.dumps(uvloop.run(society(int(size), more) if name == "society" else asks(int(size), int(more)))))
