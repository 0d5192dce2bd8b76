"""Holds the hub's requests to the fake GitLab, and the fake's replies, to two published clients.

Usage: gitlab_client.py TYPES <EXCHANGES. For each exchange, python-gitlab is asked to do the same thing: it must send
the same request, and read the reply. Every parameter, and every field of the reply, must be in gitbeaker's TYPES.
"""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import gitlab

TYPES = Path(sys.argv[1]).read_text()
ISSUE, NOTE = "IssueSchema", "NoteSchema"
REQUEST = "ExpandedMergeRequestSchema MergeRequestSchema CondensedMergeRequestSchema"
# Users, labels and rights are types of their own.
NESTED = "SimpleUserSchema SimpleLabelSchema"


def issue(project, number):
    return project.issues.get(number, lazy=True)


def request(project, number):
    return project.mergerequests.get(number, lazy=True)


def commit(project, sha):
    return project.commits.get(sha, lazy=True)


# The request, how python-gitlab makes it, gitbeaker's types for its parameters, and those for its reply.
CALLS = [
    ("GET ", lambda p, _, given: p.manager.get(p.id), "", "ProjectSchema SimpleProjectSchema"),
    ("GET /members/all/N", lambda p, n, given: p.members_all.get(n), "", "SimpleMemberSchema"),
    ("GET /repository/branches/main", lambda p, _, given: p.branches.get("main"), "", "BranchSchema"),
    ("GET /issues", lambda p, _, given: p.issues.list(**given), "AllIssuesOptions", ISSUE),
    ("GET /issues/N", lambda p, n, given: p.issues.get(n), "", ISSUE),
    ("PUT /issues/N", lambda p, n, given: p.issues.update(n, given), "EditIssueOptions", ISSUE),
    ("GET /issues/N/notes", lambda p, n, given: issue(p, n).notes.list(**given), "IssueNotes", NOTE),
    ("POST /issues/N/notes", lambda p, n, given: issue(p, n).notes.create(given), "IssueNotes", NOTE),
    (
        "GET /issues/N/resource_label_events",
        lambda p, n, given: issue(p, n).resourcelabelevents.list(**given),
        "",
        "LabelEventSchema",
    ),
    ("GET /merge_requests", lambda p, _, given: p.mergerequests.list(**given), "AllMergeRequestsOptions", REQUEST),
    (
        "POST /merge_requests",
        lambda p, _, given: p.mergerequests.create(given),
        "MergeRequests EditMergeRequestOptions",
        REQUEST,
    ),
    ("GET /merge_requests/N", lambda p, n, given: p.mergerequests.get(n), "", REQUEST),
    ("PUT /merge_requests/N", lambda p, n, given: p.mergerequests.update(n, given), "EditMergeRequestOptions", REQUEST),
    ("GET /merge_requests/N/notes", lambda p, n, given: request(p, n).notes.list(**given), "MergeRequestNotes", NOTE),
    ("POST /merge_requests/N/notes", lambda p, n, given: request(p, n).notes.create(given), "MergeRequestNotes", NOTE),
    (
        "GET /merge_requests/N/reviewers",
        lambda p, n, given: request(p, n).reviewer_details.list(**given),
        "",
        "MergeRequestReviewerSchema",
    ),
    (
        "PUT /merge_requests/N/merge",
        lambda p, n, given: request(p, n).merge(**given),
        "AcceptMergeRequestOptions",
        REQUEST,
    ),
    (
        "POST /statuses/N",
        lambda p, n, given: commit(p, n).statuses.create(given),
        "Commits EditPipelineStatusOptions",
        "CommitStatusSchema",
    ),
    (
        "GET /repository/commits/N/statuses",
        lambda p, n, given: commit(p, n).statuses.list(**given),
        "",
        "CommitStatusSchema",
    ),
]


def names_in(types):
    bodies = (
        re.search(rf"^(?:interface|type|declare class) {name}\b.*?^}}", TYPES, re.S | re.M)[0] for name in types.split()
    )
    return {
        re.sub("[A-Z]", lambda it: "_" + it[0].lower(), name)
        for body in bodies
        for name in re.findall(r"(\w+)\??:", body)
    }


def fields_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(fields_in, value.values()))
    return set().union(*map(fields_in, value)) if isinstance(value, list) else set()


def essence(method, target, body, token):
    """GitLab takes a parameter from the query as it does from the body."""
    given = dict(parse_qsl(urlsplit(target).query)) | (body or {})
    return method, urlsplit(target).path, {name: str(value) for name, value in given.items()}, token


class Replay(BaseHTTPRequestHandler):
    def replay(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.server.heard = essence(self.command, self.path, body, self.headers["Private-Token"])
        self.send_response(self.server.reply["status"])
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.reply["body"]).encode())

    do_GET = do_POST = do_PUT = replay

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Replay)
threading.Thread(target=server.serve_forever, daemon=True).start()
unused = {line for line, *_ in CALLS}
for sent, server.reply in json.load(sys.stdin):
    token = sent["headers"]["private-token"]
    method, path, given, _ = ours = essence(sent["method"], sent["target"], sent["body"], token)
    line = f"{method} {path.split('%2Fshop')[1]}"
    number = re.search(r"(?<=/)(?:[0-9a-f]{40}|[0-9]+)\b", line)
    line = line.replace(number[0], "N", 1) if number else line
    _, call, parameters, reply = next(row for row in CALLS if row[0] == line)
    project = gitlab.Gitlab(f"http://127.0.0.1:{server.server_port}", token).projects.get("acme/shop", lazy=True)

    call(project, number and number[0], given | (sent["body"] or {}))

    assert server.heard == ours, f"the hub sent {ours}, and python-gitlab {server.heard}"
    unknown = given.keys() - names_in(parameters) - {"page", "per_page"}
    assert not unknown, f"{line} has no parameter {unknown}"
    unknown = fields_in(server.reply["body"]) - names_in(f"{reply} {NESTED}")
    assert not unknown, f"the reply to {line} has no field {unknown}"
    unused.discard(line)
assert not unused, f"the story never asked {unused}"
