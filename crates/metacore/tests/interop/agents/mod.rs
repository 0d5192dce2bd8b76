//! Real agent programs, sandboxed, against the scripted model; and the official MCP client.

mod mcp;
mod reviews;
mod turns;

use serde_json::Value;

use crate::model::Model;
use crate::support::{BUGGY, Hub};

struct Program {
    /// The body of its section in the operator's config.
    worker: &'static str,
    /// How often its stop hook keeps it working while the gate stays red.
    hook_blocks: usize,
    /// What it still offers its model as a reviewer.
    inert_tools: &'static [&'static str],
}

const CLAUDE: Program = Program { worker: "kind = 'claude'", hook_blocks: 3, inert_tools: &["StructuredOutput"] };
const CODEX: Program =
    Program { worker: "kind = 'codex'", hook_blocks: 3, inert_tools: &["exec", "send_message_to_user_async", "wait"] };
const GEMINI: Program = Program {
    worker: "kind = 'gemini-cli'\nmodel = 'gemini-2.5-pro'",
    hook_blocks: 3,
    inert_tools: &["list_directory"],
};
const ACP: Program =
    Program { worker: "kind = 'acp'\nrun = ['gemini', '--acp', '-m', 'gemini-2.5-pro']", hook_blocks: 0, ..GEMINI };

impl Program {
    fn section(&self) -> String {
        format!("[workers.real]\n{}\n", self.worker)
    }

    /// A hub with this program as the worker `real`, and a project whose `add` subtracts.
    fn start(&self, steps: &[Value]) -> (Hub, Model) {
        let mut hub = Hub::empty();
        hub.configure(&self.section());
        hub.commit(&BUGGY);
        let model = Model::serve(&mut hub, steps);
        (hub, model)
    }
}

/// Makes one test for each program out of each function named.
macro_rules! for_each_program {
    ($($promise:ident),*) => {$(
        mod $promise {
            super::super::for_each_program!(@ $promise: claude CLAUDE, codex CODEX, gemini GEMINI, acp ACP);
        }
    )*};
    (@ $promise:ident: $($name:ident $program:ident),*) => {$(
        #[test]
        #[ignore = "needs the agent programs"]
        fn $name() {
            super::$promise(&crate::agents::$program);
        }
    )*};
}
use for_each_program;
