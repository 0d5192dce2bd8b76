"""A scripted model server, for driving real agent programs without a network.

Usage: scripted_model.py LOG

It prints its base URL, and serves until its input ends. Any API key passes. Each request is appended to LOG as a
line of JSON, with the step that answered it.

    Claude Code  POST /v1/messages
    Codex        POST /v1/responses
    Gemini CLI   POST /v1beta/models/M:streamGenerateContent

Each line of input is a script, which replaces the one before and is acknowledged with a line of output. A script
is a JSON list of steps. A request takes the next step, and the last step repeats for ever.

    {"shell": "make test"}          call the agent's shell tool
    {"tool": "gate", "args": {}}    call the tool whose name ends so
    {"say": "done"}                 answer in text, ending the turn
    {"answer": {"summary": "ok"}}   call StructuredOutput if it is offered, else say the JSON
    {"status": 429}                 fail with an HTTP error

Every reply reports 100 input and 20 output tokens, and a model version that differs from the name asked for.
"""

from __future__ import annotations

import json
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Tools = dict[str, str | None]  # tool name -> Responses API namespace, if any

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
VERSION_SUFFIX = "-20990101"
# Tool name -> the argument that carries the command.
SHELL_TOOLS = {"Bash": "command", "exec_command": "cmd", "run_shell_command": "command"}
# HTTP status -> (Anthropic and OpenAI error type, Google error status).
ERRORS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    404: ("not_found_error", "NOT_FOUND"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
}


@dataclass
class Reply:
    """One model answer in no particular wire format: text, or one tool call."""

    text: str = ""
    tool: str | None = None
    args: Json = field(default_factory=dict)
    code: str | None = None  # JavaScript for Codex's `exec` tool, in place of args
    namespace: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:24])


def offered_tools(request: Json) -> Tools:
    """List the tools a request offers, in any of the three wire formats."""
    entries = list(request.get("tools") or [])
    for item in request.get("input") or []:  # Codex may also declare tools as input items
        if isinstance(item, dict):
            entries += item.get("tools") or []
    tools: Tools = {}
    for entry in entries:
        if entry.get("type") == "namespace":
            tools |= {tool["name"]: entry["name"] for tool in entry["tools"]}
        else:
            for tool in entry.get("functionDeclarations") or [entry]:
                tools[tool.get("name") or tool.get("type", "")] = None
    return tools


def plan_reply(step: Json, tools: Tools) -> Reply:
    """Turn a step into a call of this agent's own tool. LookupError if it has none."""

    def call(name: str, args: Json) -> Reply:
        return Reply(tool=name, args=args, namespace=tools[name])

    def call_in_code(suffix: str, argument: Json) -> Reply:
        """Codex's default model reaches its tools only through JavaScript."""
        name = f"ALL_TOOLS.find(t => t.name.endsWith({json.dumps(suffix)})).name"
        code = f"text(await tools[{name}]({json.dumps(argument)}))"
        return Reply(tool="exec", code=code, namespace=tools["exec"])

    if "say" in step:
        return Reply(text=step["say"])
    if "answer" in step:
        if "StructuredOutput" in tools:
            return call("StructuredOutput", step["answer"])
        return Reply(text=json.dumps(step["answer"]))
    if "shell" in step:
        for name, key in SHELL_TOOLS.items():
            if name in tools:
                return call(name, {key: step["shell"]})
        if "exec" in tools:
            return call_in_code("exec_command", {"cmd": step["shell"]})
    if "tool" in step:
        for name in sorted(tools, key=len):
            if name.endswith(step["tool"]):
                return call(name, step.get("args", {}))
        if "exec" in tools:
            return call_in_code(step["tool"], step.get("args", {}))
    raise LookupError(f"no tool for step {step} among {sorted(tools)}")


def anthropic_events(reply: Reply, model: str) -> Iterator[Json]:
    """Stream a reply in the Anthropic Messages format."""
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": reply.text}
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.args)}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if reply.tool else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def responses_events(reply: Reply, model: str) -> Iterator[Json]:
    """Stream a reply in the OpenAI Responses format."""
    content = [{"type": "output_text", "text": reply.text}]
    item: Json = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": content}
    if reply.tool:
        item = {"call_id": f"call_{reply.id}", "name": reply.tool, "namespace": reply.namespace}
        if reply.code:
            item |= {"type": "custom_tool_call", "input": reply.code}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(reply.args)}
    response = {"id": f"resp_{reply.id}", "model": model}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def gemini_events(reply: Reply, model: str) -> Iterator[Json]:
    """Stream a reply in the Gemini generateContent format."""
    part = {"functionCall": {"name": reply.tool, "args": reply.args}} if reply.tool else {"text": reply.text}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    yield {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {**usage, "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS},
    }


ROUTES: dict[str, Callable[[Reply, str], Iterator[Json]]] = {
    "/messages": anthropic_events,
    "/responses": responses_events,
    ":streamGenerateContent": gemini_events,
}


class ScriptedServer(ThreadingHTTPServer):
    """Holds what is left of the script, and the request log."""

    def __init__(self, log: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self._steps: list[Json] = [{"status": 400}]
        self._log = log
        self._lock = threading.Lock()

    def follow(self, steps: list[Json]) -> None:
        with self._lock:
            self._steps = steps

    def step_for(self, request: Json) -> Json:
        """Take the next step, and log it. Headers are left out, so keys never land there."""
        with self._lock, self._log.open("a", encoding="utf-8") as log:
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
            print(json.dumps({"step": step, "tools": sorted(offered_tools(request)), "body": request}), file=log)
            return step


class Handler(BaseHTTPRequestHandler):
    """Answers the three streaming endpoints; everything else gets 404."""

    server: ScriptedServer

    def do_GET(self) -> None:
        self._fail(404, "not scripted")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        encode = next((fn for suffix, fn in ROUTES.items() if path.endswith(suffix)), None)
        if encode is None:
            return self._fail(404, "not scripted")
        request = json.loads(body)
        step = self.server.step_for(request)
        if "status" in step:
            return self._fail(step["status"], f"scripted {step['status']}")
        try:
            reply = plan_reply(step, offered_tools(request))
        except LookupError as error:
            return self._fail(400, str(error))
        stream = ""
        for event in encode(reply, request.get("model", "") + VERSION_SUFFIX):
            stream += f"event: {event['type']}\n" if "type" in event else ""
            stream += f"data: {json.dumps(event)}\n\n"
        self._send(200, stream, {"content-type": "text/event-stream"})

    def _fail(self, status: int, message: str) -> None:
        """Send one error body that all three clients can read."""
        kind, google_status = ERRORS.get(status, ("api_error", "INTERNAL"))
        error: Json = {"type": kind, "message": message}
        if "/models/" in self.path:
            error = {"code": status, "status": google_status, "message": message}
        body = json.dumps({"type": "error", "error": error})
        self._send(status, body, {"content-type": "application/json"})

    def _send(self, status: int, body: str, headers: dict[str, str]) -> None:
        data = body.encode()
        try:
            self.send_response(status)
            for name, value in {**headers, "content-length": str(len(data))}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)
        except ConnectionError:
            pass  # the agent was stopped meanwhile

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr quiet."""


def main() -> None:
    server = ScriptedServer(Path(sys.argv[1]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    for line in sys.stdin:
        server.follow(json.loads(line))
        print("following", flush=True)


if __name__ == "__main__":
    main()
