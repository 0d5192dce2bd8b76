//! The fake forge as GitLab. It gives only the fields that the hub reads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::project::{Item, Obstacle, Project, Said, user_id};
use super::wire::{Reply, Request};
use super::{TOKEN, page_of};

fn user(name: &str) -> Value {
    json!({"id": user_id(name), "username": name})
}

fn listed(project: &Project, item: &Item) -> Value {
    let kind = if item.pull.is_some() { "merge_requests" } else { "issues" };
    let is_merged = item.pull.as_ref().is_some_and(|pull| pull.merged.is_some());
    json!({
        "iid": item.number,
        "web_url": format!("{}/-/{kind}/{}", project.page, item.number),
        "title": item.title,
        "description": item.body,
        "author": user(item.author),
        "state": if is_merged { "merged" } else if item.is_closed { "closed" } else { "opened" },
        "labels": item.labels,
        "user_notes_count": item.comments.len(),
        "updated_at": item.updated.to_string().replace('Z', ".000Z"),
    })
}

fn whole(project: &Project, number: u64) -> Value {
    let mut found = listed(project, &project.items[&number]);
    let Some(pull) = &project.items[&number].pull else { return found };
    (found["sha"], found["target_branch"]) = (json!(project.head(number)), json!(pull.target));
    found["squash_commit_sha"] = json!(pull.merged.as_ref().map(|(commit, _)| commit));
    found["user"] = json!({"can_merge": true});
    found["detailed_merge_status"] = json!(match project.obstacle(number) {
        None => "mergeable",
        Some(Obstacle::Conflict) => "conflict",
        Some(Obstacle::Behind) => "need_rebase",
        Some(Obstacle::Check) => "ci_must_pass",
        Some(Obstacle::Approval) => "not_approved",
    });
    found
}

fn note(said: &Said) -> Value {
    json!({"id": said.id, "author": user(said.by), "body": said.text, "system": false})
}

pub fn answer(project: &mut Project, request: &Request) -> Reply {
    let shows = |header: &str, prefix: &str| request.headers.get(header) == Some(&format!("{prefix}{TOKEN}"));
    if !shows("private-token", "") && !shows("authorization", "Bearer ") {
        return Reply::refusal(401, "401 Unauthorized");
    }
    let Some(path) = request.path().strip_prefix("/api/v4/projects/acme%2Fshop") else {
        return Reply::refusal(404, "404 Not Found");
    };
    let path: Vec<&str> = path.split('/').skip(1).collect();
    let is_of_its_kind = |item: &&Item| path[0] == if item.pull.is_some() { "merge_requests" } else { "issues" };
    match path.get(1).and_then(|number| project.items.get(&number.parse().ok()?)).filter(is_of_its_kind) {
        Some(item) => about(project, item.clone(), &path[2..], request),
        None => general(project, &path, request),
    }
}

fn general(project: &mut Project, path: &[&str], request: &Request) -> Reply {
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let permissions = json!({"project_access": {"access_level": if project.is_read_only { 20 } else { 40 }}});
            let mut found =
                json!({"default_branch": "main", "squash_option": "default_off", "permissions": permissions});
            found["merge_method"] = json!(if project.requires_the_tip { "rebase_merge" } else { "merge" });
            if project.is_lenient {
                found["automatic_rebase_enabled"] = json!(true);
            }
            Reply::new(200, found)
        }
        ("GET", ["repository", "branches", "main"]) => Reply::new(200, json!({"can_push": !project.refuses_pushes})),
        ("GET", ["members", "all", id]) if *id != user_id("visitor").to_string() => {
            Reply::new(200, json!({"access_level": 30}))
        }
        ("GET", [kind @ ("issues" | "merge_requests")]) => {
            let only_open = request.query("state").is_some_and(|state| state == "opened");
            let is_wanted = |item: &&Item| match &item.pull {
                None => *kind == "issues",
                Some(pull) => {
                    *kind != "issues" && request.query("source_branch").is_none_or(|branch| branch == pull.branch)
                }
            };
            let items = project.listed(request.query("updated_after"), only_open, request.query("labels"));
            page_of(request, items.filter(is_wanted).map(|item| listed(project, item)))
        }
        ("POST", ["merge_requests"]) => {
            let [branch, target, title, body] =
                ["source_branch", "target_branch", "title", "description"].map(|field| request.text(field));
            match project.open_pull(branch, target, title, body) {
                Some(number) => Reply::new(201, whole(project, number)),
                None => Reply::refusal(409, "Another open merge request already exists for this source branch"),
            }
        }
        ("POST", ["statuses", commit]) => {
            project.set_status(commit, request.text("name"), request.text("state"), request.text("description"));
            Reply::new(201, json!({"name": request.text("name")}))
        }
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            let job = |(name, (state, said)): (&String, &(String, String))| json!({"name": name, "status": state.replace("failure", "failed"), "allow_failure": false, "description": said});
            page_of(request, project.statuses.get(*commit).into_iter().flatten().map(job))
        }
        _ => Reply::refusal(404, "404 Not Found"),
    }
}

fn about(project: &mut Project, item: Item, rest: &[&str], request: &Request) -> Reply {
    let (number, reviews) = (item.number, item.pull.map_or_default(|pull| pull.reviews));
    match (request.method.as_str(), rest) {
        ("GET", []) => {
            project.review_pushes(number);
            Reply::new(200, whole(project, number))
        }
        ("PUT", []) => {
            let changed = project.touch(number);
            changed.is_closed |= request.text("state_event") == "close";
            changed.labels.retain(|label| label != request.text("remove_labels"));
            changed.body = request.body["description"].as_str().map_or(item.body, str::to_owned);
            Reply::new(200, whole(project, number))
        }
        ("GET", ["notes"]) => {
            let said = item.comments.iter().chain(reviews.iter().map(|(said, _)| said));
            page_of(request, said.map(|said| (said.id, note(said))).collect::<BTreeMap<_, _>>().into_values())
        }
        ("POST", ["notes"]) => Reply::new(201, note(&project.comment(number, "hub", request.text("body")))),
        ("GET", ["resource_label_events"]) => {
            let event = |said: &Said| json!({"id": said.id, "action": "add", "user": user(said.by), "label": {"name": said.text}, "created_at": said.at.to_string()});
            page_of(request, item.labellings.iter().map(event))
        }
        ("GET", ["reviewers"]) => {
            let newest: BTreeMap<_, _> = reviews.iter().map(|(said, approves)| (said.by, *approves)).collect();
            let reviewer = |(by, approves)| json!({"user": user(by), "state": if approves { "approved" } else { "requested_changes" }});
            page_of(request, newest.into_iter().map(reviewer))
        }
        ("PUT", ["merge"]) => {
            match project.merge_pinned(number, request.text("sha"), request.text("squash_commit_message")) {
                Ok(_) => Reply::new(200, whole(project, number)),
                Err((status, why)) => Reply::refusal(status, why),
            }
        }
        _ => Reply::refusal(404, "404 Not Found"),
    }
}
