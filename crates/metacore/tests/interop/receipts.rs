//! A receipt, in the hands of in-toto's own libraries.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::{BUGGY, FIX, Hub, assert_merged, finish, text};
use crate::{installed, script};

#[test]
#[ignore = "needs securesystemslib and in-toto-attestation"]
fn an_independent_library_verifies_a_receipt_with_the_public_key_alone() {
    let hub = Hub::new(&BUGGY, FIX);
    assert_merged(&hub.run("Make add add, für alle", &["calc.sh"], &[]));
    let (mut receipt, key) = (hub.json(&["receipt", "HEAD"]), hub.cli(&["receipt", "key"]).stdout);
    hub.cli(&["stop"]);
    let verify = |receipt: &serde_json::Value| {
        hub.write(&[("receipt.json", &receipt.to_string()), ("hub.pem", &key)]);
        let (python, script) = (text(&installed("receipts/bin/python")), text(&script("verify_receipt.py")));
        finish(hub.command(&python, &[&script, "receipt.json", "hub.pem"]), "")
    };

    let statement = verify(&receipt).json();

    assert_eq!(statement["subject"][0]["digest"]["gitCommit"], hub.git(&["rev-parse", "HEAD"]));
    assert_eq!(statement["predicate"]["tree"], hub.git(&["rev-parse", "HEAD^{tree}"]));
    assert_eq!(statement["predicate"]["task"]["title"], "Make add add, für alle");

    let payload = String::from_utf8(STANDARD.decode(receipt["payload"].as_str().unwrap()).unwrap()).unwrap();
    receipt["payload"] = STANDARD.encode(payload.replace("arbiter", "operator")).into();
    assert!(verify(&receipt).stderr.contains("VerificationError"));
}
