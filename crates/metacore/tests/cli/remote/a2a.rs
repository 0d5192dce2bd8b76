//! Giving turns to an A2A agent.

use axum::http::StatusCode;
use serde_json::json;

use crate::fakes::peer::{MANNERS, Manner, POLLED, Peer, STREAMING};
use crate::fakes::{self, Twist, add_with, replacing};
use crate::steps::{OBEDIENT, RULES, adding, assert_says, each, word};
use crate::support::{Hub, TAP_GATE, assert_merged, text, until};

const ADK: &str = "https://google.github.io/adk-docs/a2a/a2a-extension/";

/// `keys` are further ones of the worker.
fn hub_and_peer(manner: Manner, keys: &str) -> (Hub, Peer) {
    let peer = Peer::start(manner);
    (Hub::with_remote(&format!("{}poll = \"50ms\"\n{keys}", peer.worker())), peer)
}

#[test]
fn a_peer_of_either_version_streamed_or_polled_reworks_in_the_same_context_and_merges() {
    for manner in MANNERS {
        let (hub, peer) = hub_and_peer(manner, "");
        let (base, task) = (hub.git(&["rev-parse", "main"]), hub.ask_for_a_fix(&[]));

        let first = peer.turn(1);
        assert_says(&first.text(), &["Fix add", &format!("repository: {}", text(&hub.repo)), &format!("base: {base}")]);
        assert!(!first.text().contains("metacore gate"));
        first.becomes("working", "Reading calc.sh");
        until(|| hub.ok(&["logs", &task]).contains("Reading calc.sh"));
        first.returns(&add_with('*'));
        let second = peer.turn(2);
        assert_eq!(
            (&second.message["contextId"], &second.message["referenceTaskIds"]),
            (&json!("context-1"), &json!(["task-1"]))
        );
        assert_says(&second.text(), &["fail  tests", "+add() { echo $(($1 * $2)); }"]);
        second.returns(&format!("Mended.\n```diff\n{}```", add_with('+')));

        let task = hub.settled(&task);
        assert_merged(&task);
        assert_eq!((&task["rework_count"], &task["path"][1]["summary"]), (&json!(1), &json!("Mended.")), "{manner:?}");
        assert_eq!(first.request.call.to_lowercase().contains("stream"), manner.streams);
        assert!(hub.events().iter().all(|event| event["type"] != "workspace_lent"));
        hub.ok(&["audit", "verify", "--replay"]);
    }
}

#[test]
fn a_commit_is_taken_and_measured_like_a_diff() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    let task = hub.ask_for_a_fix(&[]);
    let turn = peer.turn(1);
    hub.git(&["switch", "--quiet", "--create", "theirs"]);
    let commit = hub.commit(&[("calc.sh", "add() { echo $(($1 + $2)); }\n")]);
    hub.git(&["switch", "--quiet", "main"]);

    turn.adds(&json!({"data": {"commit": commit}}));
    turn.becomes("completed", "");

    assert_merged(&hub.settled(&task));
    assert_eq!(hub.git(&["diff", "main", "theirs"]), "");
}

#[test]
fn a_peer_walks_a_map_of_several_nodes_and_routes_a_reroute() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    hub.commit(&[("calc.sh", "add() { echo $(($1 + $2)); }\n")]);
    let (task, test) = (hub.ask_for_a_fix(&["--map", "guard"]), adding("tests/one_test.sh", "check one $(add 1 1) 2"));

    peer.turn(1).returns(&test);
    assert_says(&peer.turn(2).text(), &["Change no file", "+check one"]);
    assert_eq!(peer.turn(2).message.get("contextId"), None);
    peer.turn(2).returns(r#"{"decision": "reroute", "situation": "tested", "misfit": "needs code"}"#);
    peer.turn(3).returns(r#"{"map": "direct", "node": "implementer", "situation": "tested", "misfit": "needs code"}"#);
    assert_says(&peer.turn(4).text(), &["REROUTE"]);
    peer.turn(4).returns(&(test + &replacing("billing.sh", "RATE=1", "RATE=2")));

    let task = hub.settled(&task);
    assert_eq!(each(&task["path"], "agent"), ["test-writer", "change-auditor", "map-router", "implementer"]);
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "billing.sh\ntests/one_test.sh");
}

#[test]
fn remote_turns_leave_the_agents_slots_to_local_ones() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    hub.configure(&format!("[limits]\nagents = 1\n{}{}", peer.worker(), hub.worker("script", OBEDIENT)));
    let remote = [1, 2, 3].map(|_| hub.ask_for_a_fix(&["--worker", "peer"]));
    peer.turn(3);

    assert_merged(&hub.implement(crate::support::FIX, &["--worker", "script"]));
    assert_eq!(hub.task(&remote[0])["waiting"], "its remote worker");
}

#[test]
fn a_question_holds_the_task_and_its_answer_goes_to_the_same_remote_task() {
    for manner in MANNERS {
        let (hub, peer) = hub_and_peer(manner, "");
        let task = hub.ask_for_a_fix(&[]);
        peer.turn(1).becomes("input-required", "Which operator?");
        hub.assert_held(&task, "needs-orchestrator", &["Which operator?"]);

        hub.ok(&["rework", &task, "Use plus"]);
        let answer = peer.turn(2);
        assert_eq!(answer.message["taskId"], "task-1");
        assert_says(&answer.text(), &["Use plus"]);
        hub.until_acknowledged(2);
        answer.returns(&add_with('+'));

        assert_merged(&hub.settled(&task));
    }
}

#[test]
fn a_stop_and_a_crash_leave_the_remote_task_running_and_the_hub_attaches_to_it_again() {
    for manner in MANNERS {
        let (hub, peer) = hub_and_peer(manner, "");
        let task = hub.ask_for_a_fix(&[]);
        let turn = peer.turn(1);
        hub.ok(&["stop"]);
        until(|| hub.ok(&["logs", &task]).contains("following the remote task task-1 again"));
        hub.crash();

        assert!(turn.is("working"));
        turn.returns(&add_with('+'));

        assert_merged(&hub.settled(&task));
        assert_eq!(peer.turns(), 1, "{manner:?}");
    }
}

#[test]
fn a_send_whose_reply_was_lost_is_found_and_not_repeated_even_across_a_crash() {
    for twist in [Twist::LoseReply, Twist::Hang] {
        let ((hub, peer), hangs) = (hub_and_peer(POLLED, ""), matches!(twist, Twist::Hang));
        peer.twist("SendMessage", twist);
        let task = hub.ask_for_a_fix(&[]);
        peer.turn(1).returns(&add_with('+'));
        if hangs {
            hub.crash();
        }

        assert_merged(&hub.settled(&task));
        assert_eq!(peer.turns(), 1);
    }
}

#[test]
fn a_peer_of_0_3_whose_replies_are_lost_gets_the_message_only_once_more() {
    let (hub, peer) = hub_and_peer(Manner { legacy: true, ..POLLED }, "");
    (0..3).for_each(|_| peer.twist("message/send", Twist::LoseReply));

    hub.assert_held(&hub.ask_for_a_fix(&[]), "worker-error", &["cannot reach it"]);

    assert_eq!(peer.turns(), 2);
}

#[test]
fn a_cancel_reaches_the_peer_whether_it_works_waits_for_an_answer_or_has_not_replied() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    let working = hub.ask_for_a_fix(&[]);
    peer.turn(1);
    let asking = hub.ask_for_a_fix(&[]);
    peer.turn(2).becomes("input-required", "Which?");
    hub.settled(&asking);
    peer.twist("SendStreamingMessage", Twist::Hang);
    let unanswered = hub.ask_for_a_fix(&[]);
    peer.turn(3);

    for (number, task) in (1..).zip([working, asking, unanswered]) {
        assert!(!peer.turn(number).is("canceled"));
        hub.ok(&["cancel", &task]);
        assert_eq!(hub.settled(&task)["state"], "CANCELLED");
        assert!(peer.turn(number).is("canceled"), "{task}");
    }
}

#[test]
fn a_cut_stream_is_joined_again_and_nothing_that_was_sent_meanwhile_is_missed() {
    for (legacy, subscribe) in [(false, "SubscribeToTask"), (true, "tasks/resubscribe")] {
        let (hub, peer) = hub_and_peer(Manner { legacy, streams: true }, "");
        let (task, diff) = (hub.ask_for_a_fix(&[]), add_with('+'));
        let turn = peer.turn(1);
        hub.until_acknowledged(1);

        turn.cuts_its_streams();
        turn.adds(&json!({"kind": "text", "text": diff[..20]}));
        peer.hears(subscribe, 1);
        turn.returns(&diff[20..]);

        assert_merged(&hub.settled(&task));
    }
}

#[test]
fn a_silent_peer_is_stalled_and_cancelled_and_a_retry_starts_it_again() {
    let (hub, peer) = hub_and_peer(POLLED, "stall = \"200ms\"\n");
    let task = hub.ask_for_a_fix(&[]);

    assert_eq!(hub.assert_held(&task, "stalled", &["silent"])["nudges"], 2);
    assert!(peer.turn(1).is("canceled"));

    hub.configure(&peer.worker());
    hub.ok(&["retry", &task]);
    peer.turn(2).returns(&add_with('+'));
    assert_merged(&hub.settled(&task));
}

#[test]
fn a_429_is_waited_out_and_costs_the_task_nothing() {
    let (hub, peer) = hub_and_peer(POLLED, "");
    for call in ["SendMessage", "GetTask"] {
        peer.instead(call, (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]));
    }
    let task = hub.ask_for_a_fix(&[]);
    peer.turn(1).returns(&add_with('+'));

    assert_eq!(each(&hub.settled(&task)["path"], "dispatch"), ["t1.1"]);
    assert_eq!(hub.events().iter().filter(|event| event["type"] == "rate_limited").count(), 2);
    assert_eq!((peer.turns(), hub.merged_tasks().len()), (1, 1));
}

#[test]
fn a_required_extension_is_asked_for_in_the_peers_version_and_without_confirmation_the_turn_is_stopped() {
    for (legacy, header, other) in
        [(false, "A2A-Extensions", "X-A2A-Extensions"), (true, "X-A2A-Extensions", "A2A-Extensions")]
    {
        let (hub, peer) = hub_and_peer(Manner { legacy, streams: true }, "adk = true\n");
        let task = hub.ask_for_a_fix(&[]);

        hub.assert_held(&task, "worker-error", &[ADK, &format!("A proxy may have stripped the `{header}` header")]);
        let turn = peer.turn(1);
        assert_eq!((turn.request.header(header), turn.request.header(other)), (Some(ADK), None));
        assert!(turn.is("canceled"));
    }
}

#[test]
fn only_an_echo_or_adks_marker_confirms_an_extension() {
    let (hub, peer) = hub_and_peer(POLLED, "adk = true\n");
    for (echo, marker, is_confirmed) in [(ADK, None, true), ("", Some(true), true), ("urn:other", Some(false), false)] {
        let task = json!({
            "id": "done", "status": {"state": "TASK_STATE_COMPLETED"}, "extensions": [ADK],
            "metadata": {ADK: {"adk_agent_executor_v2": marker}},
        });
        peer.instead("SendMessage", ([("a2a-extensions", echo)], fakes::json(&json!({"result": {"task": task}}))));
        hub.assert_held(&hub.ask_for_a_fix(&[]), if is_confirmed { "no-change" } else { "worker-error" }, &[]);
    }
}

#[test]
fn a_peer_that_answers_with_a_message_alone_is_done() {
    let (hub, peer) = hub_and_peer(POLLED, "");
    let message =
        json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Here."}, {"text": add_with('+')}]});
    peer.instead("SendMessage", fakes::json(&json!({"result": {"message": message}})));
    assert_merged(&hub.settled(&hub.ask_for_a_fix(&[])));
}

#[test]
fn bad_work_and_bad_endings_hold_the_task_with_their_cause_and_merge_nothing() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    let cases = [
        (json!({"text": replacing("calc.sh", "other", "x")}), "completed", "does not apply"),
        (json!({"text": adding("../outside", "x")}), "completed", "../outside"),
        (json!({"text": adding(".git/config", "x")}), "completed", ".git/config"),
        (json!({"text": add_with('+')[..70]}), "completed", "does not apply"),
        (json!({"text": "junk", "mediaType": "text/x-diff"}), "completed", "does not apply"),
        (json!({"raw": "!", "filename": "a.patch"}), "completed", "not base64"),
        (json!({"data": {"commit": "0123456789"}}), "completed", "does not name exactly one commit"),
        (json!({"data": {"diff": 7}}), "completed", "cannot be read"),
        (json!({"nothing": 1}), "completed", "a part has no text"),
        (json!({"text": add_with('+')}), "dreaming", "unknown state, `TASK_STATE_DREAMING`"),
        (json!({"text": add_with('+')}), "unspecified", "unknown state"),
        (json!({"text": add_with('+')}), "failed", "its task failed: Sorry"),
        (json!({"text": add_with('+')}), "rejected", "rejected the task: Sorry"),
        (json!({"text": add_with('+')}), "canceled", "cancelled there"),
        (json!({"text": add_with('+')}), "auth-required", "authorisation: Sorry"),
    ];
    for (number, (part, state, cause)) in (1..).zip(cases) {
        let task = hub.ask_for_a_fix(&[]);
        peer.turn(number).adds(&part);
        peer.turn(number).becomes(state, "Sorry");
        hub.assert_held(&task, "worker-error", &[cause]);
    }
    assert!(hub.merged_tasks().is_empty());
    assert_says(&word(&hub.task("t1")["hold"]["message"]), &["t1.1.diff"]);
    assert_says(&std::fs::read_to_string(hub.home.join("tasks/t1/t1.1.diff")).unwrap(), &["-other"]);
}

#[test]
fn a_stream_that_is_cut_by_a_peer_that_forgets_holds_the_task() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    let task = hub.ask_for_a_fix(&[]);
    peer.turn(1).adds(&json!({"text": add_with('+')}));
    hub.until_acknowledged(1);
    peer.forget_all();

    hub.assert_held(&task, "worker-error", &["no longer knows the task", "metacore retry"]);

    hub.ok(&["retry", &task]);
    peer.turn(2).returns(&add_with('+'));
    assert_merged(&hub.settled(&task));
}

#[test]
fn a_workers_settings_are_refused_where_they_do_not_fit_its_kind() {
    let hub = Hub::with_remote("");
    for (section, cause) in [
        ("[workers.w]\nkind = \"a2a\"", "needs an http or https `url`"),
        ("[workers.w]\nkind = \"a2a\"\nurl = \"localhost:80\"", "needs an http or https `url`"),
        ("[workers.w]\nkind = \"jules\"\nadk = true", "takes no `adk`"),
        ("[workers.w]\nkind = \"claude\"\nat_once = 2", "remote worker's keys"),
        ("[workers.w]\nkind = \"jules\"\nstal = \"1m\"", "did you mean `stall`"),
        ("[a2a]\nallow_hosts = [\"https://a.test\"]", "HOST:PORT"),
    ] {
        hub.configure(section);
        hub.cli(&["list"]).refused(&[cause]);
    }
}

#[test]
fn a_peer_whose_cost_is_unknown_still_gets_only_so_many_turns() {
    let (hub, peer) = hub_and_peer(STREAMING, "");
    hub.commit(&[(RULES, &format!("{TAP_GATE}[limits]\nnode_visits = 2\n"))]);
    let task = hub.ask_for_a_fix(&[]);

    (1..=2).for_each(|turn| peer.turn(turn).returns(&add_with('*')));

    hub.assert_held(&task, "budget", &["`node_visits`"]);
    assert_eq!(peer.turns(), 2);
}
