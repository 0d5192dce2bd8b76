//! JSON Schemas (Draft 2020-12) made from the Rust types, and messages checked against them.

use std::cell::Cell;
use std::sync::{LazyLock, OnceLock};

use jsonschema::Validator;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess};
use serde_json::{Value, json};

use crate::messages::{ArbiterVerdict, HumanDecision, NewTask, PatchReady, Signal, TaskEvent, Verdict};
use crate::text;

const MAX_ERRORS: usize = 10;
/// In memory, a value can take a hundred times the room of its text.
const MAX_VALUES: usize = 200_000;

/// The self-contained schema of `T`.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// A named schema, compiled when it is first used.
pub struct Contract {
    pub name: &'static str,
    body: fn() -> Value,
    is_event: bool,
    validator: OnceLock<Validator>,
}

pub static NEW_TASK: Contract = Contract::new::<NewTask>("task");
pub static VERDICT: Contract = Contract::new::<Verdict>("verdict");
pub static EVENTS: LazyLock<[Contract; 7]> = LazyLock::new(|| {
    [
        Contract::new::<Signal>("worker_started"),
        Contract::new::<Signal>("worker_activity"),
        Contract::new::<Signal>("worker_failed"),
        Contract::new::<Signal>("cancel"),
        Contract::new::<PatchReady>("patch_ready"),
        Contract::new::<ArbiterVerdict>("arbiter_verdict"),
        Contract::new::<HumanDecision>("human_decision"),
    ]
    .map(|contract| Contract { is_event: true, ..contract })
});

impl Contract {
    pub const fn new<T: JsonSchema>(name: &'static str) -> Self {
        Self { name, body: of::<T>, is_event: false, validator: OnceLock::new() }
    }

    pub fn schema(&self) -> Value {
        let mut schema = (self.body)();
        schema["title"] = self.name.into();
        if self.is_event {
            schema["properties"]["type"] = json!({"const": self.name});
            schema["required"].as_array_mut().expect("every event requires a task id").push("type".into());
        }
        schema
    }

    /// Checks `message` against the schema and reads it. The errors each name a field and its fault.
    pub fn read<T: DeserializeOwned>(&self, message: &Value) -> Result<T, Vec<String>> {
        let validator = self.validator.get_or_init(|| compile(&self.schema()));
        if !validator.is_valid(message) {
            return Err(validator.iter_errors(message).take(MAX_ERRORS).map(|error| describe(&error)).collect());
        }
        T::deserialize(message).map_err(|error| vec![error.to_string()])
    }
}

pub(crate) fn compile(schema: &Value) -> Validator {
    jsonschema::draft202012::new(schema).expect("schemas made from our own types are valid")
}

/// Names the field and the fault. The value is left out: it may be huge, or a secret.
pub(crate) fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let path = error.instance_path().to_string();
    let field = match path.trim_start_matches('/') {
        "" => "the message".to_owned(),
        path => format!("`{}`", path.replace('/', ".")),
    };
    match error.kind() {
        jsonschema::error::ValidationErrorKind::Not { .. } => "`commit` and `diff` cannot both be given".to_owned(),
        _ => text::clip(&error.masked_with(field).to_string(), 400).into_owned(),
    }
}

/// Reads JSON in which no object repeats a key, since readers disagree on which value counts.
pub fn parse(bytes: &[u8]) -> Result<Value, Vec<String>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut json = serde_json::Deserializer::from_slice(bytes);
    let read = Strict(&Cell::new(0)).deserialize(&mut json).and_then(|value| json.end().map(|()| value));
    read.map_err(|error| vec![format!("not valid JSON: {error}")])
}

/// It counts the values so far.
#[derive(Clone, Copy)]
struct Strict<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.0.replace(self.0.get() + 1) == MAX_VALUES {
            return Err(serde::de::Error::custom(format!("it has more than {MAX_VALUES} values")));
        }
        serde_untagged::UntaggedEnumVisitor::new()
            .unit(|| Ok(Value::Null))
            .bool(|value| Ok(value.into()))
            .i64(|value| Ok(value.into()))
            .u64(|value| Ok(value.into()))
            .f64(|value| Ok(value.into()))
            .string(|value| Ok(value.into()))
            .seq(|mut items| std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect())
            .map(|mut entries| {
                let mut object = serde_json::Map::new();
                while let Some(key) = entries.next_key::<String>()? {
                    if object.contains_key(&key) {
                        return Err(serde::de::Error::custom(format!("`{}` is given twice", text::clip(&key, 80))));
                    }
                    object.insert(key, entries.next_value_seed(self)?);
                }
                Ok(object.into())
            })
            .deserialize(deserializer)
    }
}

impl TaskEvent {
    /// Checks `message` against the schema that its `type` names.
    pub fn read(message: &Value) -> Result<Self, Vec<String>> {
        let names = || EVENTS.iter().map(|contract| contract.name);
        let Some(name) = message.get("type").and_then(Value::as_str) else {
            return Err(vec![format!("an event is an object whose `type` is one of: {}", text::list(names(), 10))]);
        };
        match EVENTS.iter().find(|contract| contract.name == name) {
            Some(contract) => contract.read(message),
            None => {
                Err(vec![format!("unknown event type `{}`; {}", text::clip(name, 80), text::suggest(name, names()))])
            }
        }
    }
}
