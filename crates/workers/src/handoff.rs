//! How a model is asked for its handoff, and how that is found in its last words.

use metacore_contracts::messages::{Handoff, MAX_HANDOFF_BYTES};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::Turn;

/// How many opening braces, from the end of a message, are tried as the start of the handoff.
const MOST_STARTS: usize = 64;

const FIELDS: [(&str, &str); 4] = [
    ("decision", "How the task goes on. `blocked` if you cannot do it, `reroute` if its workflow does not fit."),
    ("summary", "What you did, and what the next agent needs to know."),
    ("situation", "Only for `reroute`: where the task stands."),
    ("misfit", "Only for `reroute`: why the workflow does not fit."),
];

/// How a schema says that a field may be left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Optional {
    Absent,
    /// For strict schemas, in which every field is required.
    Null,
}

pub fn schema(turn: &Turn, optional: Optional) -> String {
    turn.answer_schema.clone().unwrap_or_else(|| handoff_schema(turn, optional).to_string())
}

fn handoff_schema(turn: &Turn, optional: Optional) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, description) in FIELDS {
        let needed = name == "decision" && turn.needs_decision;
        let nullable = optional == Optional::Null && !needed;
        let kind = if nullable { json!(["string", "null"]) } else { json!("string") };
        let mut property = json!({"type": kind, "description": description});
        if name == "decision" && !turn.decisions.is_empty() {
            let choices = turn.decisions.iter().map(|decision| json!(decision));
            property["enum"] = choices.chain(nullable.then_some(Value::Null)).collect();
        }
        properties.insert(name.into(), property);
        required.extend((needed || nullable).then_some(name));
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// The prompt for a program that takes no schema.
pub fn prompt_with_schema(turn: &Turn) -> String {
    let schema = schema(turn, Optional::Absent);
    let ask = if turn.has_tools() { "End your last message with your handoff, as" } else { "Answer with nothing but" };
    format!("{}\n\n{ask} one JSON object of this schema:\n{schema}\n", turn.prompt)
}

/// Takes what a turn yields out of the agent's last message.
pub type Reader = fn(&str) -> String;

/// An answer is taken whole: to pick one object out of prose would let quoted text pose as the answer.
pub fn reader(turn: &Turn) -> Reader {
    if turn.has_tools() { find } else { str::to_owned }
}

/// The last JSON object in `message` that is a handoff. Prose is none, so that one sent by tool stands.
fn find(message: &str) -> String {
    last_object::<Handoff>(message).and_then(|handoff| serde_json::to_string(&handoff).ok()).unwrap_or_default()
}

/// The last JSON object in `message` that reads as a `T` with something in it.
pub fn last_object<T: DeserializeOwned + Default + PartialEq>(message: &str) -> Option<T> {
    let message = metacore_contracts::text::tail(message, MAX_HANDOFF_BYTES);
    let object_at = |(start, _)| serde_json::Deserializer::from_str(&message[start..]).into_iter().next()?.ok();
    message.rmatch_indices('{').take(MOST_STARTS).filter_map(object_at).find(|object| *object != T::default())
}
