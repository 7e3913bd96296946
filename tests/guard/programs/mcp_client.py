"""Drives `treeguard mcp` with the official SDK. The argument names a scenario."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client  # type: ignore[import-not-found]

NAMES = ["a", "b", "c", "d"]


class Orchestrator:
    def __init__(self, session: Any) -> None:
        self.session = session

    async def call(self, tool: str, **arguments: object) -> Any:
        result = await self.session.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.structured_content

    async def fails(self, tool: str, words: str, **arguments: object) -> None:
        result = await self.session.call_tool(tool, arguments)
        assert result.is_error and words in result.content[0].text, result

    async def for_all(self, tool: str, **arguments: object) -> list[Any]:
        return await asyncio.gather(*(self.call(tool, name=name, **arguments) for name in NAMES))

    async def life(self) -> None:
        tools = {tool.name: tool for tool in (await self.session.list_tools()).tools}
        assert " ".join(sorted(tools)) == "create diff history log merge remove screen start status sync undo", tools
        assert all(tool.description for tool in tools.values())

        await asyncio.gather(*(self.call("create", name=name, command=["agent"]) for name in NAMES[1:]))
        await self.call("create", name="a")
        await self.call("start", name="a", command=["agent"])
        while not all("working as" in screen["text"] for screen in await self.for_all("screen")):
            await asyncio.sleep(0.05)
        await self.fails("remove", "is running", name="a")
        assert (await self.call("diff", name="b"))["files"] == [{"path": "by-b.txt", "added": 1, "deleted": 0}]
        log = await self.call("log", escapes=True, worker="c")
        assert {(event["worker"], event["decision"]) for event in log["events"]} == {("c", "redirected")}, log
        assert len((await self.call("log", limit=2))["events"]) == 2

        Path(os.environ["T"], "released-agents").touch()
        while any(worker["running"] for worker in (await self.call("status"))["workers"]):
            await asyncio.sleep(0.05)
        assert [screen["exit_status"] for screen in await self.for_all("screen")] == [0] * 4
        assert (await self.call("merge", name="a"))["result"] == "fast-forward"
        assert (await self.call("sync", name="b"))["result"] == "rebased"
        await self.for_all("merge", squash=True)
        await self.for_all("remove")

    async def refusals(self) -> None:
        await self.fails("merge", "3 tests fail", name="w2")
        await self.fails("remove", "1 unmerged commit", name="w2")
        await self.fails("diff", "did you mean `w1`", name="w11")
        await self.fails("create", "cannot be a worker's name", name="a\0b")
        await self.fails("create", "names no commit", name="a", **{"from": "x\0y"})
        await self.fails("create", "no program", name="a", command=["no-such-agent --help"])
        await self.fails("start", "no program", name="w1", command=[])
        await self.fails("remove", "froce", name="w2", froce=True)

    async def inside(self) -> None:
        assert [worker["running"] for worker in (await self.call("status"))["workers"]] == [True, False]
        assert "+1" in (await self.call("diff", name="w2"))["patch"]
        await self.call("log")
        [step] = (await self.call("history", paths=["README.md"]))["steps"]
        assert step["changes"] == [{"change": "removed", "path": "README.md"}], step
        await self.fails("undo", "only its own", name="w2")
        await self.fails("undo", "one of them", step=1, turn=True)
        assert (await self.call("undo", dry_run=True))["step"] is None and not os.path.exists("README.md")
        assert (await self.call("undo"))["undone"][0]["step"] == step["step"] and os.path.exists("README.md")
        for tool in ["merge", "remove", "sync", "create"]:
            await self.fails(tool, "inside its guard", name="w2")
        await self.fails("start", "inside its guard", name="w2", command=["true"])


async def main(scenario: str) -> None:
    server = StdioServerParameters(command="treeguard", args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
        await session.initialize()
        await getattr(Orchestrator(session), scenario)()


asyncio.run(main(sys.argv[1]))
