"""Takes an external task's one turn through the official MCP client, and prints what it saw as JSON.

Usage: mcp_client.py stdio PROGRAM | mcp_client.py http URL TOKEN

Its input is JSON: `task`, the arguments of `submit`, and `work`, a shell command to run in the workspace.
"""

import asyncio
import json
import os
import subprocess
import sys
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

Json = dict[str, Any]
PATIENCE_SECONDS = 300


async def drive(client: Client, job: Json) -> Json:
    async def call(tool: str, **arguments: object) -> Json:
        result = await client.call_tool(tool, arguments)
        if result.is_error:
            raise RuntimeError(f"{tool}: {result.content}")
        return dict(result.structured_content)

    tools = sorted(tool.name for tool in (await client.list_tools()).tools)
    task = (await call("submit", **job["task"]))["id"]
    dispatch = (await call("next", task_id=task))["dispatch"]
    before = await call("gate", dispatch=dispatch["id"])
    subprocess.run(["sh", "-ec", job["work"]], cwd=dispatch["workspace"], check=True)
    after = await call("gate", dispatch=dispatch["id"])
    await call("handoff", dispatch=dispatch["id"], summary="It adds now")
    await call("next", task_id=task)
    try:
        approve: object = await call("approve", task_id=task)
    except MCPError as refusal:
        approve = str(refusal)
    return {"id": task, "tools": tools, "gates": [before["passed"], after["passed"]], "approve": approve}


async def main(kind: str, place: str, token: str = "") -> None:
    if kind == "stdio":
        transport = stdio_client(StdioServerParameters(command=place, args=["mcp"], env=dict(os.environ)))
    else:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=PATIENCE_SECONDS)
        transport = streamable_http_client(place, http_client=http)
    async with Client(transport) as client:
        print(json.dumps(await drive(client, json.load(sys.stdin))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
