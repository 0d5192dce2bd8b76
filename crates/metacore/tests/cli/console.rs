//! The console's safety rules, and the queries behind its pages. The interop group `console` drives a real browser.

use serde_json::json;

use crate::steps::{assert_says, each, word};
use crate::support::Hub;
use crate::web::Client;

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const PAGES: [&str; 12] = [
    "/",
    "/tasks",
    "/tasks/new",
    "/tasks/t1",
    "/tasks/t1/log",
    "/queue",
    "/maps",
    "/calibration",
    "/canaries",
    "/dlq",
    "/audit",
    "/audit?verify=true",
];

impl Hub {
    fn sign_in_line(&self) -> String {
        let link = word(&self.json(&["open"])["url"]);
        format!("GET {}", &link[link.find("/sign-in").unwrap()..])
    }

    /// The headers of a new session: its cookie and its key.
    fn session(&self) -> [String; 2] {
        let line = self.sign_in_line();
        let (_, headers, page) = self.stranger().exchange(&line, "");
        let key = page.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap();
        let cookie = headers["set-cookie"].split(';').next().unwrap();
        [format!("Cookie: other=é; {cookie}"), format!("Metacore-Console-Key: {key}")]
    }

    fn browser(&self) -> Client {
        self.resume(&self.session())
    }

    fn resume(&self, [cookie, key]: &[String; 2]) -> Client {
        self.stranger().with(FORM).with(cookie).with(key)
    }

    fn held_approval(&self) -> String {
        format!("commit={}", word(&self.implement("echo two >notes.txt", &["--hitl"])["commit"]))
    }
}

#[test]
fn a_link_becomes_a_strict_cookie_once_and_a_restart_changes_neither() {
    let hub = Hub::plain();
    let line = hub.sign_in_line();
    assert_eq!(hub.stranger().open(&line.replace("mct_1", "mct_2"), "").0, 401);

    let (status, headers, _) = hub.stranger().exchange(&line, "");
    assert_eq!(status, 200);
    assert_says(&headers["set-cookie"], &["; HttpOnly", "; SameSite=Strict"]);
    hub.ok(&["stop"]);
    hub.ok(&["list"]);

    let (status, again, page) = hub.stranger().exchange(&line, "");
    assert!(status == 401 && !again.contains_key("set-cookie") && page.contains("metacore open"));
    let (name, session) = headers["set-cookie"].split(';').next().unwrap().split_once('=').unwrap();
    let reads = |cookie: &str| hub.stranger().with(&format!("Cookie: {name}={cookie}")).open("GET /", "").0;
    assert_eq!((reads(session), reads(line.split_once('=').unwrap().1)), (200, 401));
    assert_eq!(hub.stranger().open(&format!("GET /sign-in?code={session}"), "").0, 401);
    hub.ok(&["audit", "verify"]);
}

#[test]
fn every_page_needs_a_session_has_a_strict_policy_and_changes_nothing() {
    let hub = Hub::plain();
    let approval = hub.held_approval();
    let (browser, stranger) = (hub.browser(), hub.stranger());
    let before = hub.events();

    for page in PAGES.map(|path| format!("GET {path}")) {
        assert_eq!(stranger.open(&page, "").0, 401, "{page}");
        let (status, headers, html) = browser.exchange(&page, "");
        assert_eq!((status, &*headers["cache-control"]), (200, "no-store"), "{page}");
        assert_says(&headers["content-security-policy"], &["default-src 'none'", "frame-ancestors 'none'"]);
        assert!(!headers["content-security-policy"].contains("unsafe") && !html.contains("mct_"), "{page}");
    }
    assert_eq!(stranger.open("GET /live", "").0, 401);
    assert_eq!(browser.open(&format!("GET /tasks/t1/approve?{approval}"), &approval).0, 405);
    assert_eq!(["t2", "nonsense"].map(|id| browser.open(&format!("GET /tasks/{id}"), "").0), [404, 404]);
    assert_eq!(hub.events(), before);
}

#[test]
fn a_foreign_host_or_origin_is_refused_on_every_route_whatever_its_credentials() {
    let hub = Hub::plain();
    let approval = hub.held_approval();
    let operator = hub.browser().with_token(&hub.token("operator"));

    for foreign in ["Host: hub.example.com", "Origin: https://example.com", "Origin: http://127.0.0.1:1"] {
        for line in ["GET /", "GET /v1/tasks", "GET /openapi.json", "POST /mcp", "POST /tasks/t1/approve"] {
            let (status, headers, _) = operator.with(foreign).exchange(line, &approval);
            assert!(status == 403 && !headers.contains_key("access-control-allow-origin"), "{foreign}: {line}");
        }
    }
    assert_eq!(hub.task("t1")["state"], "HUMAN_REQUIRED");
    let own = operator.with(&format!("Origin: {}", word(&hub.json(&["status"])["url"])));
    assert_eq!(own.open("POST /tasks/t1/approve", &approval).0, 200);
}

#[test]
fn behind_a_public_url_the_link_names_it_and_the_cookie_needs_tls() {
    let hub = Hub::plain();
    let config = hub.home.join("config.toml");
    let settings = std::fs::read_to_string(&config).unwrap();
    std::fs::write(config, format!("public_url = \"https://hub.example.com/\"\n{settings}")).unwrap();

    assert!(hub.ok(&["open", "--print"]).starts_with("https://hub.example.com/sign-in?code="));
    let (line, proxied) = (hub.sign_in_line(), hub.stranger().with("Origin: https://hub.example.com"));
    assert!(proxied.exchange(&line, "").1["set-cookie"].ends_with("; Secure"));
}

#[test]
fn neither_the_cookie_nor_the_key_alone_reads_or_changes_anything() {
    let hub = Hub::plain();
    let ([cookie, key], [_, another_key]) = (hub.session(), hub.session());
    let stranger = hub.stranger().with(FORM);
    let (blank, approval) = (stranger.exchange("GET /", "").2, hub.held_approval());
    let with_the_cookie = stranger.with(&cookie);
    let mismatched = [stranger.with(&key), with_the_cookie.with(&another_key)];

    for page in PAGES.into_iter().chain(["/live", "/tasks/t99"]).map(|path| format!("GET {path}")) {
        let (status, _, html) = with_the_cookie.exchange(&page, "");
        assert_eq!((status, &html), (200, &blank), "{page}");
        assert!(mismatched.iter().all(|client| client.open(&page, "").0 == 401), "{page}");
    }
    for client in mismatched.iter().chain([&with_the_cookie]) {
        for path in ["/tasks/t1/approve", "/tasks", "/queue", "/dlq", "/canaries", "/sign-out", "/v1/sign-in-links"] {
            assert_eq!(client.open(&format!("POST {path}"), &approval).0, 401, "{path}");
        }
    }
}

#[test]
fn a_session_outlives_a_restart_only_at_the_same_address() {
    let hub = Hub::plain();
    let config = hub.home.join("config.toml");
    let settings = std::fs::read_to_string(&config).unwrap();
    let restart_at = |address: &str| {
        hub.ok(&["stop"]);
        std::fs::write(&config, format!("public_url = \"{address}\"\n{settings}")).unwrap();
        hub.ok(&["list"]);
    };
    restart_at("http://localhost:1");
    let session = hub.session();

    for (address, status) in [("http://localhost:1/", 200), ("http://localhost:2", 401)] {
        restart_at(address);
        assert_eq!(hub.resume(&session).open("GET /", "").0, status, "{address}");
    }
}

#[test]
fn no_role_but_the_operator_gets_a_link() {
    let hub = Hub::plain();
    hub.with_token(&hub.token("orchestrator"), &["open"], "").refused(&["operator"]);
    hub.implement("metacore open >\"$OUT/link\" 2>&1; true", &[]);
    assert!(hub.noted("link").contains("operator") && !hub.noted("link").contains("sign-in?"));
}

#[test]
fn signing_out_or_revoking_an_operators_token_ends_every_session_and_link() {
    let hub = Hub::plain();
    let (first, second, unused) = (hub.browser(), hub.browser(), hub.sign_in_line());
    assert_eq!(second.open("POST /sign-out", "").0, 200);
    assert_eq!((first.open("GET /", "").0, first.open(&unused, "").0), (401, 401));

    let later = hub.browser();
    for (role, status) in [("arbiter", 200), ("operator", 401)] {
        hub.pipe(&["token", "revoke"], &hub.token(role)).accepted();
        assert_eq!(later.open("GET /", "").0, status);
    }
}

#[test]
fn an_approval_must_name_the_commit_that_is_current() {
    let hub = Hub::plain();
    let (stale, writer) = (hub.held_approval(), hub.browser());
    assert_eq!(writer.open("POST /tasks/t1/approve", "").0, 400);
    assert_eq!(writer.open("POST /tasks/t1/rework", "instructions=implementer:+echo+three+>notes.txt").0, 200);
    let newer = word(&hub.settled("t1")["commit"]);

    let (status, _, said) = writer.exchange("POST /tasks/t1/approve", &stale);
    assert!(status == 409 && said.contains(&newer), "{said}");
    assert_eq!(hub.task("t1")["state"], "HUMAN_REQUIRED");
}

#[test]
fn the_browser_is_given_a_private_file_and_never_the_link() {
    let mut hub = Hub::plain();
    let browser = hub.out.join("browser");
    crate::steps::install(&browser, &format!("echo \"$@\" >{:?}", hub.out.join("arguments")));
    hub.env.insert("BROWSER".into(), crate::support::text(&browser));

    let said = hub.ok(&["open"]);

    let file = hub.until_noted("arguments");
    assert!(file.starts_with(hub.home.to_str().unwrap()));
    assert!(std::fs::read_to_string(file).unwrap().contains(said.lines().last().unwrap()));
}

#[test]
fn tasks_are_found_by_their_words_in_any_case_and_the_last_may_be_cut_short() {
    let hub = Hub::plain();
    for prompt in ["Fix the Retry bug\n\nIn the ÉCOLE client.", "Retire the old client", "Add \"quotes\" OR * stars"] {
        hub.run(prompt, &["**"], &["--worker", "external", "--detach"]);
    }
    hub.ok(&["cancel", "t2"]);
    let found = |flags: &[&str]| json!(each(&hub.json(&[&["list"], flags].concat()), "id"));

    assert_eq!(found(&["--search", "CLIENT ret"]), json!(["t1", "t2"]));
    assert_eq!(found(&["--search", "école", "--repo", "repo"]), json!(["t1"]));
    assert_eq!(found(&["--search", "client", "--state", "cancelled"]), json!(["t2"]));
    assert_eq!(found(&["--search", "\"quotes OR *"]), json!(["t3"]));
    assert_eq!((found(&["--search", "lient"]), found(&["--repo", "other"])), (json!([]), json!([])));
}

#[test]
fn the_inbox_puts_first_what_was_held_first_and_says_what_each_task_offers() {
    let hub = Hub::plain();
    hub.begin("await later; echo 1 >AGENTS.md", &[]);
    hub.implement("exit 1", &[]);
    hub.implement("echo 3 >three", &[]);
    hub.allow("later");
    hub.settled("t1");

    let (_, inbox) = hub.client("orchestrator").call("GET /v1/inbox", "");
    assert_eq!(each(&inbox["held"]["tasks"], "id"), ["t2", "t1"]);
    let moves = [json!(["retry", "rework", "cancel"]), json!(["approve", "rework", "cancel"])];
    assert_eq!(each(&inbox["held"]["tasks"], "moves"), moves);
    assert_eq!(inbox["held"]["tasks"][1]["to_waive"], json!(["protected"]));
    assert_eq!(hub.task("t3")["moves"], json!(["label", "revert"]));
    assert_eq!(each(&hub.json(&["queue"])["batches"], "outcome"), ["green"]);
}

#[test]
fn a_tasks_changes_are_marked_and_its_history_is_closed_to_an_arbiter() {
    let hub = Hub::with_rules("[policy]\nmax_rework = 0\n");
    let work = "implementer: mkdir tests; mv notes.txt 'tests/é \"x\"'; echo 1 >AGENTS.md; ln -s / tests/link";
    hub.run(work, &["tests", "AGENTS.md"], &[]);

    let (_, changes) = hub.client("arbiter").call("GET /v1/tasks/t1/changes", "");
    assert_eq!(each(&changes["files"], "path"), ["AGENTS.md", "tests/link", "tests/é \"x\""]);
    assert_eq!(json!(each(&changes["files"], "marks")), json!([["protected"], ["test"], ["out-of-scope", "test"]]));
    assert_eq!((&changes["files"][1]["mode"], &changes["commit"]), (&json!("120000"), &hub.task("t1")["commit"]));

    assert_eq!(hub.client("arbiter").open("GET /v1/tasks/t1/history", "").0, 403);
    let (_, history) = hub.client("orchestrator").call("GET /v1/tasks/t1/history", "");
    assert_says(&word(&history[0]["entry"]), &["submitted", "t1"]);
}

#[test]
fn tasks_from_a_store_of_the_first_format_are_found_and_have_their_history() {
    let hub = Hub::plain();
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-1.db"), hub.home.join("hub.db")).unwrap();

    let found = hub.json(&["list", "--search", "add work", "--repo", "app", "--state", "human_required"]);
    assert_eq!(each(&found, "id"), ["t2", "t3"]);
    let (_, history) = hub.client("orchestrator").call("GET /v1/tasks/t4/history", "");
    assert_says(&history.to_string(), &["submitted", "cancelled"]);
    assert_eq!(history.as_array().unwrap().len(), 2);
}

#[test]
fn a_diff_too_large_for_a_page_says_so_and_hides_no_file_that_needs_a_waiver() {
    let hub = Hub::plain();
    hub.implement("seq 60000 >a.txt; mkdir z; echo 1 >z/AGENTS.md", &[]);

    let (_, _, page) = hub.browser().exchange("GET /tasks/t1", "");

    assert_says(&page, &["This is not the whole change", "metacore diff t1", "<span class=\"path\">z/AGENTS.md"]);
    assert!(page.contains("<ins>49000</ins>") && !page.contains("<ins>60000</ins>"));
}

#[test]
fn a_log_that_was_edited_is_shown_and_does_not_verify() {
    let hub = Hub::plain();
    hub.implement("echo two >notes.txt", &[]);
    hub.ok(&["stop"]);
    let store = hub.home.join("hub.db");
    let mut bytes = std::fs::read(&store).unwrap();
    let word = b"\"type\":\"turn_ended\"";
    while let Some(at) = bytes.windows(word.len()).position(|found| found == word) {
        bytes[at] = b'?';
    }
    std::fs::write(store, bytes).unwrap();
    hub.ok(&["list"]);

    let (_, _, page) = hub.browser().exchange("GET /audit?verify=true", "");

    assert_says(&page, &["The log does not verify", "does not match its hash", "unreadable"]);
}
