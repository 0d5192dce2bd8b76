"""Stands between the hub and the fake GitHub, and holds both to GitHub's own description of its API.

Usage: github_proxy.py SPEC UPSTREAM. It prints its URL, and then one line for each exchange: `ok OPERATION`, or what
is wrong. The fake gives only the fields that the hub reads. Each must be one that GitHub has; the other required ones
are filled in, and the hub gets the whole reply, once that is valid.
"""

import contextlib
import http.client
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft4Validator, ValidationError

SPEC = json.loads(Path(sys.argv[1]).read_text())
BLANKS = {"string": "", "integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
PRINTING = threading.Lock()


def resolve(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = SPEC["components"][kind][name]
    return node


def as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has the type `null`."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


COMPONENTS = {"schemas": as_json_schema(SPEC["components"]["schemas"])}


def validate(value, schema):
    Draft4Validator({"allOf": [as_json_schema(schema)], "components": COMPONENTS}).validate(value)


def blank(schema):
    schema = resolve(schema)
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return blank(choices[0])
    return complete(BLANKS[schema.get("type", "object")], schema)


def complete(value, schema):
    """`value` with the required fields that it lacks. A field that the schema does not have is an error."""
    schema = resolve(schema)
    if isinstance(value, list):
        return [complete(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return complete_as_one_of(value, choices)
    parts = [resolve(part) for part in schema.get("allOf", [schema])]
    known = {name: field for part in parts for name, field in part.get("properties", {}).items()}
    required = [name for part in parts for name in part.get("required", [])]
    if unknown := value.keys() - known.keys():
        raise ValidationError(f"GitHub has no field {sorted(unknown)} in {schema.get('title', known.keys())}")
    lacking = {name: blank(known[name]) for name in required if name not in value}
    return lacking | {name: complete(field, known[name]) for name, field in value.items()}


def complete_as_one_of(value, choices):
    for choice in choices:
        with contextlib.suppress(ValidationError):
            whole = complete(value, choice)
            validate(whole, choice)
            return whole
    raise ValidationError(f"GitHub has nothing like {value}")


def operation_of(method, path):
    """The most literal of the paths that match."""
    matches = [
        (template.count("{"), template)
        for template, methods in SPEC["paths"].items()
        if method in methods and re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), path)
    ]
    if not matches:
        raise ValidationError("GitHub has no such operation")
    return SPEC["paths"][min(matches)[1]][method]


def check_request(operation, headers, query, body):
    if headers["X-GitHub-Api-Version"] != "2022-11-28" or not headers["User-Agent"]:
        raise ValidationError("it names no API version, or no user agent")
    parameters = {
        it["name"]: resolve(it["schema"]) for it in map(resolve, operation["parameters"]) if it["in"] == "query"
    }
    for name, value in parse_qsl(query):
        if name not in parameters:
            raise ValidationError(f"GitHub has no parameter `{name}`")
        validate(int(value) if parameters[name]["type"] == "integer" else value, parameters[name])
    if body:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        validate(json.loads(body), schema)
        complete(json.loads(body), schema)


def whole_reply(operation, status, body):
    # Any GET may be conditional, and the description says so only of some.
    if status == 304:
        return body
    schema = resolve(operation["responses"][str(status)])["content"]["application/json"]["schema"]
    reply = complete(json.loads(body), schema)
    validate(reply, schema)
    return json.dumps(reply).encode()


def say(line):
    with PRINTING:
        print(line, flush=True)


class Proxy(BaseHTTPRequestHandler):
    def relay(self):
        body, target = self.rfile.read(int(self.headers["Content-Length"] or 0)), urlsplit(self.path)
        upstream = http.client.HTTPConnection(urlsplit(sys.argv[2]).netloc)
        upstream.request(self.command, "/api/v3" + self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        answer = reply.read()
        try:
            operation = operation_of(self.command.lower(), target.path)
            check_request(operation, self.headers, target.query, body)
            answer = whole_reply(operation, reply.status, answer)
            say(f"ok {operation['operationId']}")
        except (ValidationError, KeyError) as error:
            say(f"wrong {self.command} {self.path}: {error!r}")
        self.send_response(reply.status)
        for name in ("Content-Type", "ETag", "Link"):
            if reply.headers[name]:
                self.send_header(name, reply.headers[name])
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
say(f"http://127.0.0.1:{server.server_port}")
server.serve_forever()
