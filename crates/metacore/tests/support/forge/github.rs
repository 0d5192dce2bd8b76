//! The fake forge as GitHub. It gives only the fields that the hub reads.

use serde_json::{Value, json};

use super::project::{Item, Obstacle, Project, Said, user_id};
use super::wire::{Reply, Request};
use super::{TOKEN, page_of};

fn user(name: &str) -> Value {
    json!({"id": user_id(name), "login": name})
}

pub fn issue(project: &Project, item: &Item) -> Value {
    let kind = if item.pull.is_some() { "pull" } else { "issues" };
    let mut issue = json!({
        "number": item.number,
        "html_url": format!("{}/{kind}/{}", project.page, item.number),
        "title": item.title,
        "body": Some(&item.body).filter(|body| !body.is_empty()),
        "user": user(item.author),
        "state": if item.is_closed { "closed" } else { "open" },
        "labels": item.labels.iter().map(|name| json!({"name": name})).collect::<Value>(),
        "comments": item.comments.len(),
        "updated_at": item.updated.to_string(),
    });
    if item.pull.is_some() {
        issue["pull_request"] = json!({});
    }
    issue
}

fn listed_pull(project: &Project, item: &Item) -> Value {
    let mut pull = issue(project, item);
    pull.as_object_mut().unwrap().retain(|key, _| !["pull_request", "comments"].contains(&key.as_str()));
    pull
}

fn pull(project: &Project, number: u64) -> Value {
    let (mut found, pull) = (listed_pull(project, &project.items[&number]), project.pull(number));
    found["merged"] = json!(pull.merged.is_some());
    found["merge_commit_sha"] = json!(pull.merged.as_ref().map(|(commit, _)| commit));
    found["head"] = json!({"ref": pull.branch, "sha": project.head(number)});
    found["base"] = json!({"ref": pull.target, "sha": project.tip(&pull.target)});
    found["mergeable_state"] = json!(match project.obstacle(number) {
        None => "clean",
        Some(Obstacle::Conflict) => "dirty",
        Some(Obstacle::Behind) => "behind",
        Some(Obstacle::Check | Obstacle::Approval) => "blocked",
    });
    found
}

fn comment(said: &Said) -> Value {
    json!({"id": said.id, "user": user(said.by), "body": said.text})
}

pub fn answer(project: &mut Project, request: &Request) -> Reply {
    if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Reply::refusal(401, "Bad credentials");
    }
    let Some(path) = request.path().strip_prefix("/api/v3/repos/acme/shop") else {
        return Reply::refusal(404, "Not Found");
    };
    let path: Vec<&str> = path.split('/').skip(1).collect();
    let number = path.get(1).and_then(|number| number.parse().ok()).filter(|_| ["issues", "pulls"].contains(&path[0]));
    match number {
        Some(number) if project.items.contains_key(&number) => about(project, number, path[0], &path[2..], request),
        Some(number) if number <= project.last_number => Reply::refusal(410, "This issue was deleted"),
        _ => general(project, &path, request),
    }
}

fn general(project: &mut Project, path: &[&str], request: &Request) -> Reply {
    let statuses = |commit: &str| project.statuses.get(commit).cloned().unwrap_or_default().into_iter();
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let permissions = json!({"pull": true, "push": !project.is_read_only});
            Reply::new(200, json!({"default_branch": "main", "permissions": permissions, "allow_squash_merge": true}))
        }
        ("GET", ["rules", "branches", "main"]) => {
            let checks = json!([{"context": "metacore/tests"}]);
            let strict = json!({"strict_required_status_checks_policy": true, "required_status_checks": checks});
            let rule = json!({"type": "required_status_checks", "ruleset_id": 1, "parameters": strict});
            page_of(request, project.requires_the_tip.then_some(rule).into_iter())
        }
        ("GET", ["rulesets", "1"]) => {
            Reply::new(200, json!({"current_user_can_bypass": if project.is_lenient { "always" } else { "never" }}))
        }
        ("GET", ["collaborators", name, "permission"]) => {
            Reply::new(200, json!({"permission": if *name == "visitor" { "read" } else { "write" }}))
        }
        ("GET", ["issues"]) => {
            let only_open = request.query("state").is_none_or(|state| state == "open");
            let items = project.listed(request.query("since"), only_open, request.query("labels"));
            page_of(request, items.map(|item| issue(project, item)))
        }
        ("GET", ["pulls"]) => {
            let is_wanted = |item: &&Item| {
                item.pull.as_ref().is_some_and(|it| request.query("head") == Some(format!("acme:{}", it.branch)))
            };
            page_of(request, project.items.values().filter(is_wanted).map(|item| listed_pull(project, item)))
        }
        ("POST", ["pulls"]) => match project.open_pull(
            request.text("head"),
            request.text("base"),
            request.text("title"),
            request.text("body"),
        ) {
            Some(number) => Reply::new(201, pull(project, number)),
            None => Reply::refusal(422, "A pull request already exists"),
        },
        ("POST", ["statuses", commit]) => {
            project.set_status(commit, request.text("context"), request.text("state"), request.text("description"));
            Reply::new(201, json!({"context": request.text("context")}))
        }
        // The project's CI is an app, which reports check runs.
        ("GET", ["commits", commit, "status"]) => {
            let status = |(name, (state, said))| json!({"context": name, "state": state, "description": said});
            Reply::new(
                200,
                json!({"statuses": statuses(commit).filter(|(name, _)| name != "ci").map(status).collect::<Value>()}),
            )
        }
        ("GET", ["commits", commit, "check-runs"]) => {
            let run = |(name, (state, said)): (String, (String, String))| json!({"name": name, "conclusion": Some(state).filter(|state| state != "pending"), "output": {"summary": said}});
            Reply::new(
                200,
                json!({"check_runs": statuses(commit).filter(|(name, _)| name == "ci").map(run).collect::<Value>()}),
            )
        }
        _ => Reply::refusal(404, "Not Found"),
    }
}

fn about(project: &mut Project, number: u64, kind: &str, rest: &[&str], request: &Request) -> Reply {
    let item = project.items[&number].clone();
    match (request.method.as_str(), kind, rest) {
        ("GET", "issues", []) => Reply::new(200, issue(project, &item)),
        ("GET", "pulls", []) => {
            project.review_pushes(number);
            Reply::new(200, pull(project, number))
        }
        ("PATCH", _, []) => {
            let changed = project.touch(number);
            changed.is_closed |= request.text("state") == "closed";
            changed.body = request.body["body"].as_str().map_or(item.body, str::to_owned);
            Reply::new(
                200,
                if kind == "pulls" { pull(project, number) } else { issue(project, &project.items[&number]) },
            )
        }
        ("GET", "issues", ["comments"]) => page_of(request, item.comments.iter().map(comment)),
        ("POST", "issues", ["comments"]) => {
            Reply::new(201, comment(&project.comment(number, "hub", request.text("body"))))
        }
        ("GET", "issues", ["events"]) => {
            let event = |said: &Said| json!({"id": said.id, "event": "labeled", "actor": user(said.by), "label": {"name": said.text}, "created_at": said.at.to_string()});
            page_of(request, item.labellings.iter().map(event))
        }
        ("DELETE", "issues", ["labels", name]) => {
            project.touch(number).labels.retain(|label| label != name);
            Reply::new(200, json!([]))
        }
        ("GET", "pulls", ["reviews"]) => {
            let review = |(said, approves): &(Said, bool)| json!({"id": said.id, "user": user(said.by), "body": "", "state": if *approves { "APPROVED" } else { "CHANGES_REQUESTED" }});
            page_of(request, project.pull(number).reviews.iter().map(review))
        }
        ("GET", "pulls", ["reviews", id, "comments"]) => {
            let own = project.pull(number).reviews.iter().filter(|(said, _)| said.id.to_string() == *id);
            page_of(request, own.map(|(said, _)| json!({"path": "notes.txt", "line": 1, "body": said.text})))
        }
        ("PUT", "pulls", ["merge"]) => {
            let message = format!("{}\n\n{}", request.text("commit_title"), request.text("commit_message"));
            match project.merge_pinned(number, request.text("sha"), &message) {
                Ok(commit) => Reply::new(200, json!({"sha": commit, "merged": true})),
                Err((status, why)) => Reply::refusal(status, why),
            }
        }
        _ => Reply::refusal(404, "Not Found"),
    }
}
