//! Cards, redirects and artifacts that point elsewhere. Every address here is one of the test's own servers.

use axum::http::StatusCode;
use axum::response::Redirect;
use serde_json::{Value, json};

use crate::fakes::peer::{Manner, Peer, STREAMING};
use crate::fakes::{self, Service, add_with};
use crate::steps::assert_says;
use crate::support::{Hub, assert_merged};

const CARD: &str = "/.well-known/agent-card.json";

fn allowing(other: &Service) -> String {
    format!("[a2a]\nallow_hosts = [\"{}\"]\n", other.url.replace("http://", ""))
}

fn card_for(url: &str) -> Value {
    json!({"name": "Front", "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]})
}

fn hub_with_a_secret(sections: &str) -> Hub {
    let mut hub = Hub::with_remote(sections);
    hub.env.insert("PEER_LOGIN".into(), "dummy-secret".into());
    hub
}

#[test]
fn a_card_is_printed_in_the_shape_of_1_0_without_a_daemon() {
    let (hub, peer) = (Hub::empty(), Peer::start(Manner { legacy: true, streams: true }));
    let interface =
        json!({"url": format!("{}/rpc", peer.url), "protocolBinding": "JSONRPC", "protocolVersion": "0.3.0"});
    for url in [peer.url.clone(), format!("{}/", peer.url), format!("{}{CARD}", peer.url)] {
        let card = hub.cli(&["a2a", "card", &url]).json();
        assert_eq!((&card["supportedInterfaces"], card.get("url")), (&json!([interface]), None));
    }
    assert!(!hub.home.join("daemon.json").exists());

    let older = Service::empty();
    older.instead("/agents/calc/.well-known/agent.json", fakes::json(&card_for(&peer.url)));
    let done = hub.cli(&["a2a", "card", &format!("{}/agents/calc", older.url)]);
    assert_eq!(done.json()["name"], "Front");
    assert_says(&done.stderr, &["a worker would not call", "allow_hosts"]);
}

#[test]
fn a_card_that_is_malformed_too_large_or_never_reached_is_refused_with_its_cause() {
    let (hub, site) = (Hub::empty(), Service::empty());
    let refused = |cause| hub.cli(&["a2a", "card", &site.url]).refused(&[cause]);
    refused("404");
    for (body, cause) in
        [("<html>".into(), "cannot be read"), ("{}".into(), "malformed"), (" ".repeat(2 << 20), "larger than")]
    {
        site.instead(CARD, body);
        refused(cause);
    }
    (0..6).for_each(|_| site.instead(CARD, Redirect::to(CARD)));
    refused("redirected more than 5 times");
    hub.cli(&["a2a", "card", "agent.test"]).refused(&["not an http or https URL"]);
}

#[test]
fn a_malformed_card_or_a_refused_credential_holds_the_task_and_fails_the_doctor() {
    let peer = Peer::start(STREAMING);
    let hub = Hub::with_remote(&peer.worker());
    peer.instead(CARD, "[]");
    hub.assert_held(&hub.ask_for_a_fix(&[]), "worker-error", &["agent card is malformed"]);
    peer.instead("SendStreamingMessage", StatusCode::UNAUTHORIZED);
    hub.assert_held(&hub.ask_for_a_fix(&[]), "worker-error", &["401", "api_key_env"]);

    assert_says(&hub.cli(&["doctor"]).stdout, &["Scripted, over A2A 1.0, streamed"]);
    peer.instead(CARD, "[]");
    let doctor = hub.cli(&["doctor"]);
    assert_eq!((doctor.code, doctor.stdout.contains("malformed")), (1, true));
}

#[test]
fn a_card_or_a_redirect_leads_elsewhere_only_once_that_host_is_allowed_and_never_with_the_credential() {
    let leads: [fn(&Service, &str); 3] = [
        |front, peer| front.instead(CARD, fakes::json(&card_for(&format!("{peer}/rpc")))),
        |front, peer| front.instead(CARD, Redirect::to(&format!("{peer}{CARD}"))),
        |front, peer| {
            front.instead(CARD, fakes::json(&card_for(&front.url)));
            front.instead("SendMessage", Redirect::temporary(peer));
        },
    ];
    for lead in leads {
        let (front, peer) = (Service::empty(), Peer::start(STREAMING));
        let worker = format!("[workers.w]\nkind = \"a2a\"\nurl = \"{}\"\napi_key_env = \"PEER_LOGIN\"\n", front.url);
        let hub = hub_with_a_secret(&worker);
        lead(&front, &peer.url);
        let task = hub.ask_for_a_fix(&[]);
        hub.assert_held(&task, "worker-error", &["is not an allowed host", "allow_hosts"]);
        assert!(peer.heard("").is_empty());

        hub.configure(&(worker + &allowing(&peer)));
        lead(&front, &peer.url);
        hub.ok(&["retry", &task]);

        peer.turn(1);
        assert!(peer.heard("").iter().all(|heard| heard.header("authorization").is_none()));
        assert!(front.heard("").iter().all(|heard| heard.header("authorization") == Some("Bearer dummy-secret")));
    }
}

#[test]
fn an_artifact_is_fetched_from_another_host_only_once_that_is_allowed_and_never_with_the_credential() {
    let (peer, files) = (Peer::start(Manner { legacy: true, streams: true }), Service::empty());
    let worker = format!("{}api_key_env = \"PEER_LOGIN\"\n", peer.worker());
    let hub = hub_with_a_secret(&worker);
    let return_a_link = |number| {
        let file = json!({"uri": format!("{}/1", files.url), "mimeType": "text/x-diff"});
        peer.turn(number).adds(&json!({"kind": "file", "file": file}));
        peer.turn(number).becomes("completed", "The key is dummy-secret");
    };
    files.instead("/1", add_with('+'));
    let task = hub.ask_for_a_fix(&[]);
    return_a_link(1);
    hub.assert_held(&task, "worker-error", &["artifacts was refused", "allow_hosts"]);
    assert!(files.heard("").is_empty());

    hub.configure(&(worker + &allowing(&files)));
    hub.ok(&["retry", &task]);
    return_a_link(2);

    assert_merged(&hub.settled(&task));
    assert_eq!(files.hears("/1", 1).header("authorization"), None);
    assert!(!(hub.ok(&["audit", "export"]) + &hub.ok(&["logs", &task])).contains("dummy-secret"));
}

#[test]
fn a_password_in_the_repositorys_address_is_not_sent() {
    let peer = Peer::start(STREAMING);
    let hub = Hub::with_remote(&peer.worker());
    hub.git(&["remote", "add", "origin", "https://me:dummy-secret@git.test/calc.git"]);
    hub.ask_for_a_fix(&[]);
    assert_says(&peer.turn(1).text(), &["repository: https://git.test/calc.git\n"]);
    assert!(!peer.turn(1).message.to_string().contains("dummy-secret"));
}
