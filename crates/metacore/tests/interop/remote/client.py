"""Sends one plain-text message with an official client, and prints what the client made of the answers.

Usage: client.py adk|1.0|0.3 streamed|polled URL TOKEN TEXT
"""

import asyncio
import json
import sys
import uuid

import httpx

KIT, MANNER, URL, TOKEN, TEXT = sys.argv[1:]
STREAMS = MANNER == "streamed"


async def through_adk(http):
    from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
    from google.adk.runners import InMemoryRunner

    hub = RemoteA2aAgent("hub", f"{URL}/.well-known/agent-card.json", httpx_client=http, use_legacy=False)
    events = await InMemoryRunner(hub).run_debug(TEXT, quiet=True)
    parts = [part for event in events if event.content for part in event.content.parts]
    return {
        "said": [part.text for part in parts if part.text and not part.thought],
        "errors": [event.error_message for event in events if event.error_message],
    }


async def through_1_0(http):
    from a2a import types
    from a2a.client import ClientConfig, create_client
    from google.protobuf.json_format import MessageToDict

    client = await create_client(URL, ClientConfig(httpx_client=http, streaming=STREAMS))
    message = types.Message(message_id=str(uuid.uuid4()), role=types.Role.ROLE_USER, parts=[types.Part(text=TEXT)])
    events = [event async for event in client.send_message(types.SendMessageRequest(message=message))]
    task_id = events[0].task.id
    seen = {
        "events": [event.WhichOneof("payload") for event in events],
        "task": MessageToDict(await client.get_task(types.GetTaskRequest(id=task_id))),
        "listed": [task.id for task in (await client.list_tasks(types.ListTasksRequest())).tasks],
    }
    try:
        await client.cancel_task(types.CancelTaskRequest(id=task_id))
    except types.TaskNotCancelableError:
        seen["cancel"] = -32002
    return seen


async def through_0_3(http):
    from a2a import types
    from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, create_text_message_object
    from a2a.client.errors import A2AClientJSONRPCError

    card = await A2ACardResolver(http, URL).get_agent_card()
    client = ClientFactory(ClientConfig(httpx_client=http, streaming=STREAMS)).create(card)
    events = [event async for event in client.send_message(create_text_message_object(content=TEXT))]
    task_id = events[0][0].id
    seen = {
        "events": [update.kind if update else "task" for _, update in events],
        "task": (await client.get_task(types.TaskQueryParams(id=task_id))).model_dump(mode="json"),
    }
    try:
        await client.cancel_task(types.TaskIdParams(id=task_id))
    except A2AClientJSONRPCError as refused:
        seen["cancel"] = refused.error.code
    return seen


async def main():
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120) as http:
        print(json.dumps(await {"adk": through_adk, "1.0": through_1_0, "0.3": through_0_3}[KIT](http)))


asyncio.run(main())
