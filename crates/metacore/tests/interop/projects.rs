//! Third parties' projects as they publish them, each with one planted bug and no configuration for the hub.

use serde_json::Value;

use crate::installed;
use crate::support::{Hub, assert_merged, text};

struct Bug {
    project: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

/// Commits the project as it was published, and returns that commit.
fn import(hub: &Hub, project: &str) -> String {
    let copy = hub.command("cp", &["-RL", &text(&installed(project).join("project/.")), "."]).status();
    assert!(copy.unwrap().success());
    hub.commit(&[])
}

impl Bug {
    /// Returns the commit before the bug.
    fn plant(&self, hub: &Hub) -> String {
        let published = import(hub, self.project);
        let source = std::fs::read_to_string(hub.repo.join(self.file)).unwrap();
        assert_eq!(source.matches(self.right).count(), 1);
        hub.commit(&[(self.file, &source.replace(self.right, self.wrong))]);
        published
    }
}

/// The target and the user's checkout are the published project again, and a suite of this size said so.
#[track_caller]
fn assert_mended(hub: &Hub, task: &Value, published: &str, tests: u64) {
    assert_merged(task);
    assert_eq!(hub.git(&["diff", "--stat", published, "main"]), "");
    assert_eq!(hub.git(&["status", "--porcelain", "--ignored"]), "");
    let gate = task["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "tests").unwrap();
    assert!(gate["tests"]["passed"].as_u64().unwrap() >= tests, "{gate:#}");
    assert_eq!(hub.cli(&["audit", "verify"]).code, 0);
}

/// Claude Code, found on `PATH`, in a Python project.
mod claude {
    use serde_json::{Value, json};

    use super::{Bug, assert_mended, import};
    use crate::installed;
    use crate::model::{Model, answer, gate, hand_off, shell, tool};
    use crate::support::{Hub, assert_merged};

    const EXPIRY: Bug = Bug {
        project: "itsdangerous",
        file: "src/itsdangerous/timed.py",
        right: "if age > max_age:",
        wrong: "if age < max_age:",
    };
    const WRITE_TEST: &str = r#"cat >tests/test_itsdangerous/test_padding.py <<'END'
from itsdangerous import encoding

def test_pad():
    assert encoding.pad(b"YQ") == b"YQ=="
END"#;
    const WRITE_CODE: &str = r#"cat >>src/itsdangerous/encoding.py <<'END'

def pad(data: bytes) -> bytes:
    return data + b"=" * (-len(data) % 4)
END"#;

    /// There is no network, so the user's pip settings name a folder of wheels.
    fn start(steps: &[Value]) -> (Hub, Model) {
        let mut hub = Hub::empty();
        let settings =
            format!("[global]\nno-index = true\nfind-links = {}\n", installed("itsdangerous/wheels").display());
        std::fs::create_dir_all(hub.user.join(".config/pip")).unwrap();
        std::fs::write(hub.user.join(".config/pip/pip.conf"), settings).unwrap();
        let model = Model::serve(&mut hub, steps);
        (hub, model)
    }

    fn seats(hub: &Hub, task: &Value) -> Vec<Value> {
        let story = hub.json(&["show", task["id"].as_str().unwrap()]);
        story["path"].as_array().unwrap().iter().map(|step| step["seat"].clone()).collect()
    }

    #[test]
    #[ignore = "needs Claude Code and the project"]
    fn a_planted_bug_is_fixed_and_merged() {
        let (hub, model) = start(&[
            gate(),
            tool("Read", json!({"file_path": EXPIRY.file})),
            tool("Edit", json!({"file_path": EXPIRY.file, "old_string": EXPIRY.wrong, "new_string": EXPIRY.right})),
            shell(".venv/bin/python -m pytest -q"),
            hand_off("Signatures expire when they are too old"),
        ]);
        let published = EXPIRY.plant(&hub);

        let task = hub.run("Fresh signatures are refused as expired", &[EXPIRY.file], &[]);

        assert_mended(&hub, &task, &published, 290);
        assert_eq!((&task["worker"], &task["rework_count"]), (&json!("claude"), &json!(0)));
        let requests = model.requests();
        assert!(requests[1].says("test_max_age"), "the gate names the failing test");
        assert!(!requests[3].says("297 passed") && requests[4].says("297 passed"), "the agent can run the suite");
    }

    #[test]
    #[ignore = "needs Claude Code and the project"]
    fn tdd_is_walked_to_a_merge() {
        let (hub, model) = start(&[
            shell(WRITE_TEST),
            gate(),
            hand_off("test_pad waits for encoding.pad"),
            shell(WRITE_CODE),
            gate(),
            hand_off("encoding.pad is there"),
        ]);
        import(&hub, "itsdangerous");

        let task = hub.run("Add encoding.pad", &["src", "tests"], &["--map", "tdd"]);

        assert_merged(&task);
        assert_eq!(seats(&hub, &task), ["tdd/test-writer", "tdd/implementer"]);
        assert!(model.requests()[3].says("test_pad waits for encoding.pad"), "the handoff briefs the next agent");
        let changed = hub.git(&["diff", "--name-only", "main~", "main"]);
        assert_eq!(changed, "src/itsdangerous/encoding.py\ntests/test_itsdangerous/test_padding.py");
    }

    #[test]
    #[ignore = "needs Claude Code and the project"]
    fn a_task_on_the_wrong_map_is_rerouted_to_a_merge() {
        let (situation, misfit) = ("encoding.pad does not exist", "guard only pins what works");
        let (hub, model) = start(&[
            answer(json!({"decision": "reroute", "situation": situation, "misfit": misfit})),
            tool(
                "reroute_draft",
                json!({"map": "tdd", "node": "test-writer", "situation": situation, "misfit": misfit}),
            ),
            hand_off("Write the test first"),
            shell(WRITE_TEST),
            hand_off("test_pad waits for encoding.pad"),
            shell(WRITE_CODE),
            hand_off("encoding.pad is there"),
        ]);
        import(&hub, "itsdangerous");

        let task = hub.run("Pin encoding.pad", &["src", "tests"], &["--map", "guard"]);

        assert_merged(&task);
        assert_eq!(seats(&hub, &task), ["guard/test-writer", "map-router", "tdd/test-writer", "tdd/implementer"]);
        assert_eq!(task["reroutes"][0]["misfit"], misfit);
        assert!(model.requests()[3].says("REROUTE  by test-writer"));
    }
}

/// A script as the worker, with the package registries in reach.
mod command {
    use super::{Bug, assert_mended};
    use crate::support::{Hub, text};

    /// The agent insists that the gate is red before its fix and green after it.
    fn fix(bug: Bug, tests: u64) {
        let hub = Hub::with_registries();
        let published = bug.plant(&hub);
        let patch = hub.out.join("fix.patch");
        hub.git(&["diff", "main", &published, "--output", &text(&patch)]);
        let agent = "set -e; metacore gate | grep 'Not passing yet'; git apply \"$OUT/fix.patch\"; metacore gate";
        hub.configure(&hub.worker("script", agent));

        let task = hub.run("Fix the bug", &[bug.file], &["--worker", "script"]);

        assert_mended(&hub, &task, &published, tests);
    }

    #[test]
    #[ignore = "needs the project"]
    fn a_bug_in_a_crate_is_fixed_and_merged() {
        let (right, wrong) = ("(None, None) => return Ok(count),", "(None, None) => return Ok(count + 1),");
        fix(Bug { project: "strsim", file: "src/lib.rs", right, wrong }, 100);
    }

    #[test]
    #[ignore = "needs the project, Node.js and its package registry"]
    fn a_bug_in_an_npm_package_is_fixed_and_merged() {
        let (right, wrong) = ("code = code.toUpperCase()", "code = code.toLowerCase()");
        fix(Bug { project: "process-warning", file: "index.js", right, wrong }, 15);
    }

    #[test]
    #[ignore = "needs the project and Go"]
    fn a_bug_in_a_go_module_is_fixed_and_merged() {
        let (right, wrong) = ("return NewRandomFromReader(rander)", "return Nil, nil");
        fix(Bug { project: "uuid", file: "version4.go", right, wrong }, 25);
    }
}
