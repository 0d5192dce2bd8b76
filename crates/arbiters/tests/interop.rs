//! Checks against the vendors' Python SDKs and scikit-learn. Run them with `cargo xtask interop arbiters`.

mod support;

use std::path::Path;
use std::process::Stdio;

use metacore_arbiters::{Arbiter, PlanBrief};
use metacore_contracts::settings::ArbiterKind;
use metacore_core::calibration::Tally;
use serde_json::{Value, json};
use support::{APPROVE, KEY, PROVIDERS, Server, change, says};
use tokio::io::AsyncWriteExt;

const PLAN: &str = r#"{"tasks": [{"key": "a", "prompt": "Do it.", "files": ["src"], "map": "direct", "after": []}]}"#;
const HEADERS: [&str; 6] =
    ["authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "anthropic-beta", "content-type"];

async fn reference(name: &str, job: Value) -> Value {
    let folder = std::env::var_os("METACORE_INTEROP").expect("run this with `cargo xtask interop arbiters`");
    let mut python = tokio::process::Command::new(Path::new(&folder).join("arbiters/bin/python"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference.py"), name])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    python.stdin.take().unwrap().write_all(job.to_string().as_bytes()).await.unwrap();
    let output = python.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{name} failed");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Has the SDK ask the question that `server` was last asked, and compares the two requests.
async fn assert_the_sdk_sends_the_same(server: &Server, kind: ArbiterKind, name: &str, schema: &str, answer: &str) {
    let [instructions, material] = server.requests()[0].question(kind);
    let schema: Value = serde_json::from_str(schema).unwrap();
    let job = json!({
        "url": server.url, "key": KEY, "instructions": instructions, "material": material, "name": name,
        "schema": schema,
    });

    let read_by_the_sdk = reference(json!(kind).as_str().unwrap(), job).await;

    let [ours, theirs] = &server.requests()[..] else { panic!("each side sends one request") };
    assert_eq!((&ours.uri, ours.json()), (&theirs.uri, theirs.json()));
    for header in HEADERS {
        assert_eq!(ours.headers.get(header), theirs.headers.get(header), "{kind:?}: {header}");
    }
    assert_eq!(read_by_the_sdk, json!([answer, "m-002"]));
}

#[tokio::test]
#[ignore = "needs the vendors' SDKs"]
async fn each_request_is_what_the_vendors_sdk_sends() {
    for kind in PROVIDERS {
        let server = Server::start([says(kind, APPROVE)]).await;
        server.arbiter(kind).review(&change()).await.unwrap();
        assert_the_sdk_sends_the_same(&server, kind, "verdict", include_str!("../schemas/verdict.json"), APPROVE).await;

        let server = Server::start([says(kind, PLAN)]).await;
        server.arbiter(kind).plan(&PlanBrief::default()).await.unwrap();
        assert_the_sdk_sends_the_same(&server, kind, "plan", include_str!("../schemas/plan.json"), PLAN).await;
    }
}

#[tokio::test]
#[ignore = "needs scikit-learn"]
async fn the_platt_fit_and_the_brier_score_agree_with_scikit_learn() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw = |count, confidence: fn(f64) -> f64, chance: fn(f64) -> f64| -> Vec<(f64, bool)> {
        (0..count)
            .map(|_| confidence(rng.f64()))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|c| (c, rng.f64() < chance(c)))
            .collect()
    };
    for (name, labels) in [
        ("calibrated", draw(20_000, |u| u, |c| c)),
        ("few", draw(30, |u| u, |c| c)),
        ("crowded near 1", draw(20_000, |u| 0.9 + u / 10.0, |c| c.powi(12))),
        ("five ratings", draw(5000, |u| (u * 5.0).floor() / 4.0, |c| c / 2.0)),
        ("backwards", draw(2000, |u| u, |c| 1.0 - c)),
        ("never overlapping", draw(500, |u| u, |c| c.round())),
        ("never wrong", draw(200, |u| u, |_| 1.0)),
    ] {
        let mut tally = Tally::default();
        labels.iter().for_each(|&(confidence, correct)| tally.add(confidence, correct));
        let report = tally.report(None);
        let ours = [report.platt.unwrap().slope, report.platt.unwrap().intercept, report.brier.unwrap()];

        let theirs: [f64; 3] = serde_json::from_value(reference("sklearn", json!({"labels": labels})).await).unwrap();

        let distance = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f64::max);
        println!("{name}: {distance:.1e}");
        assert!(distance < 1e-4, "{name}: {ours:?} against {theirs:?}");
    }
}
