"""A real A2A server around a scripted agent, which gets `add` wrong at first and right when it is sent back.

Usage: agent.py adk|1.0|0.3 streamed|polled [PUBLIC_PORT]. It prints its port once it listens.
"""

import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import uvicorn

KIT, MANNER, *PUBLIC = sys.argv[1:]
contexts = set()


def work(context, texts):
    """Follows the hub's instructions: checks out the base, applies the work so far, and returns the whole diff."""
    prompt, *so_far = texts
    repository, base = (re.search(f"^{key}: (.*)$", prompt, re.MULTILINE)[1] for key in ("repository", "base"))
    with tempfile.TemporaryDirectory() as folder:

        def git(*arguments, stdin=None):
            return subprocess.check_output(["git", *arguments], cwd=folder, input=stdin, text=True)

        git("clone", "--quiet", repository, ".")
        git("checkout", "--quiet", base)
        for diff in so_far:
            git("apply", stdin=diff)
        # Only the work so far has the `*`, and only the same context is known, so a merge shows that both came.
        old, new = (" * ", " + ") if context in contexts else (" - ", " * ")
        contexts.add(context)
        source = Path(folder, "calc.sh")
        source.write_text(source.read_text().replace(old, new))
        return git("diff", "--binary", base)


def adk_app(port):
    from google.adk.a2a.utils.agent_to_a2a import to_a2a
    from google.adk.agents import BaseAgent
    from google.adk.events import Event
    from google.genai.types import Content, Part

    class Coder(BaseAgent):
        async def _run_async_impl(self, ctx):
            diff = work(ctx.session.id, [part.text for part in ctx.user_content.parts])
            answer = f'```diff\n{diff}```\n{{"summary": "Edited add"}}'
            yield Event(author=self.name, content=Content(role="model", parts=[Part(text=answer)]))

    return to_a2a(Coder(name="coder"), host="127.0.0.1", port=port)


def sdk_app(port):
    from a2a import types
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.tasks import InMemoryTaskStore, TaskUpdater

    is_legacy, url = KIT == "0.3", f"http://127.0.0.1:{port}/"
    if is_legacy:
        from a2a.utils import new_task
    else:
        from a2a.helpers import new_task_from_user_message as new_task

    def text_part(text):
        return types.Part(root=types.TextPart(text=text)) if is_legacy else types.Part(text=text)

    def diff_part(diff):
        if is_legacy:
            return types.Part(root=types.DataPart(data={"diff": diff}))
        return types.Part(raw=diff.encode(), media_type="text/x-diff")

    class Coder(AgentExecutor):
        async def execute(self, context, event_queue):
            texts = [(part.root if is_legacy else part).text for part in context.message.parts]
            updater = TaskUpdater(event_queue, context.task_id, context.context_id)
            if is_legacy and "urn:example:known" in context.requested_extensions:
                context.add_activated_extension("urn:example:known")
            if not context.current_task:
                await event_queue.enqueue_event(new_task(context.message))
                if "Ask first" in texts[0] and context.context_id not in contexts:
                    await updater.requires_input(updater.new_agent_message([text_part("May I?")]))
                    return
            await updater.start_work(updater.new_agent_message([text_part("Cloning")]))
            await updater.add_artifact([diff_part(work(context.context_id, texts))])
            await updater.complete(updater.new_agent_message([text_part("Edited add")]))

        async def cancel(self, context, event_queue):
            await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    card = {
        "name": "coder",
        "description": "Edits calc.sh",
        "version": "1",
        "capabilities": types.AgentCapabilities(streaming=MANNER == "streamed"),
        "default_input_modes": ["text/plain"],
        "default_output_modes": ["text/plain"],
        "skills": [types.AgentSkill(id="edit", name="Edit", description="Edits a file", tags=["code"])],
    }
    if is_legacy:
        from a2a.server.apps import A2AStarletteApplication

        handler = DefaultRequestHandler(Coder(), InMemoryTaskStore())
        return A2AStarletteApplication(types.AgentCard(url=url, **card), handler).build()

    from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
    from starlette.applications import Starlette

    interface = types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = types.AgentCard(supported_interfaces=[interface], **card)
    handler = DefaultRequestHandler(Coder(), InMemoryTaskStore(), card)
    return Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))


listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
app = (adk_app if KIT == "adk" else sdk_app)(int(PUBLIC[0]) if PUBLIC else port)
print(port, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
