//! TOML and YAML files as people write them, read into types with errors that point at the line.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use crate::{schema, text};

/// The largest configuration file, map or agent file.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// What is wrong in a file, where, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
pub struct Problem {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    pub hint: String,
}

impl Problem {
    pub fn new(file: &str, line: Option<usize>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, message: message.into(), hint: hint.into() }
    }

    /// `file:line`, or the file alone.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    /// `bytes` as text, or the problem that they are none.
    pub fn text<'a>(file: &str, bytes: &'a [u8]) -> Result<&'a str, Self> {
        str::from_utf8(bytes).map_err(|_| Self::new(file, None, "it is not UTF-8 text", "save it as UTF-8"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.place(), self.message, self.hint)
    }
}

/// A parsed file that can still say on which line a key stood.
pub struct Document {
    file: String,
    text: String,
    outline: fn(&str) -> Outline,
    lines: std::cell::OnceCell<Outline>,
    pub value: Value,
}

impl Document {
    pub fn toml(file: &str, text: &str) -> Result<Self, Problem> {
        let text = bounded(file, text, MAX_DOCUMENT_BYTES)?;
        let value = toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| line_at(&text, span.start));
            Problem::new(file, line, format!("not valid TOML: {}", error.message().trim()), "correct that line")
        })?;
        Ok(Self { file: file.to_owned(), text, outline: outline_toml, lines: Default::default(), value })
    }

    /// YAML, and so JSON too. An empty file is an empty mapping.
    pub fn yaml(file: &str, text: &str, max_bytes: usize) -> Result<Self, Problem> {
        let text = bounded(file, text, max_bytes)?;
        let options = serde_saphyr::options! { strict_booleans: true };
        // YAML does not take all of JSON: its strings may not hold every character.
        let read =
            crate::schema::parse(text.as_bytes()).or_else(|_| serde_saphyr::from_str_with_options(&text, options));
        let value: Value = read.map_err(|error| {
            let message = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let hint = "correct that line; text that holds `: ` or starts with a symbol needs quotes";
            Problem::new(
                file,
                error.location().map(|at| at.line() as usize),
                format!("not valid YAML: {message}"),
                hint,
            )
        })?;
        let value = if value.is_null() { Map::new().into() } else { value };
        Ok(Self { file: file.to_owned(), text, outline: outline_yaml, lines: Default::default(), value })
    }

    /// Checks the document against the schema of `T`, after giving its keys and words the schema's letter case.
    pub fn conform<T: JsonSchema>(&mut self) -> Result<(), Problem> {
        let schema = schema::of::<T>();
        let mut value = std::mem::take(&mut self.value);
        self.respell(&mut value, &schema, &mut Vec::new())?;
        self.value = value;
        schema::compile(&schema).validate(&self.value).map_err(|error| {
            let path: Vec<String> = error.instance_path().iter().map(|step| step.to_string()).collect();
            let hint = if path.is_empty() { "write it as keys with values" } else { "correct that value" };
            self.problem(&path, schema::describe(&error), hint)
        })
    }

    fn respell(&self, value: &mut Value, schema: &Value, path: &mut Vec<String>) -> Result<(), Problem> {
        let words: Vec<&str> = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        match value {
            Value::String(word) if !words.is_empty() => match words.iter().find(|known| same_word(known, word)) {
                Some(known) => *word = (*known).to_owned(),
                None => {
                    let message = format!("`{}` cannot be `{}`", path.join("."), text::clip(word, 80));
                    return Err(self.problem(path, message, text::suggest(word, words.iter().copied())));
                }
            },
            Value::Object(object) => {
                let known = schema["properties"].as_object();
                for (written, mut inner) in std::mem::take(object) {
                    path.push(written.clone());
                    let (key, inner_schema) = match known {
                        None => (&written, &schema["additionalProperties"]),
                        Some(known) => known.iter().find(|(key, _)| same_word(key, &written)).ok_or_else(|| {
                            let hint = text::suggest(&written, known.keys().map(String::as_str));
                            self.problem(path, format!("unknown key `{}`", text::clip(&written, 80)), hint)
                        })?,
                    };
                    self.respell(&mut inner, inner_schema, path)?;
                    if object.insert(key.clone(), inner).is_some() {
                        return Err(self.problem(path, format!("`{key}` is given twice"), "keep one of them"));
                    }
                    path.pop();
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.decode_part(&[], &self.value)
    }

    /// Reads `part`, which stands at the keys `at`.
    pub(crate) fn decode_part<'de, T: Deserialize<'de>>(
        &self,
        at: &[&str],
        part: impl serde::Deserializer<'de>,
    ) -> Result<T, Problem> {
        serde_path_to_error::deserialize(part).map_err(|error| {
            let inner = error.path().iter().map(ToString::to_string);
            let path: Vec<String> = at.iter().map(|key| (*key).to_owned()).chain(inner).collect();
            self.problem(&path, format!("`{}`: {}", path.join("."), error.inner()), "correct that value")
        })
    }

    /// A problem on the line of the last of the keys `at` that the file has.
    pub fn problem(&self, at: &[impl AsRef<str>], message: impl Into<String>, hint: impl Into<String>) -> Problem {
        let (mut outline, mut line) = (self.lines.get_or_init(|| (self.outline)(&self.text)), None);
        for key in at.iter().map(AsRef::as_ref) {
            let exact = outline.0.iter().find(|(name, ..)| name == key);
            let Some(found) = exact.or_else(|| outline.0.iter().find(|(name, ..)| same_word(name, key))) else { break };
            (line, outline) = (Some(found.1), &found.2);
        }
        Problem::new(&self.file, line, message, hint)
    }
}

fn same_word(known: &str, written: &str) -> bool {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    known.bytes().map(fold).eq(written.trim().bytes().map(fold))
}

fn bounded(file: &str, text: &str, max_bytes: usize) -> Result<String, Problem> {
    if text.len() > max_bytes {
        return Err(Problem::new(file, None, format!("it is larger than {} KiB", max_bytes >> 10), "shorten it"));
    }
    Ok(text::normalise(text))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Each key, its line, and the keys under it.
#[derive(Default)]
struct Outline(Vec<(String, usize, Outline)>);

fn outline_toml(text: &str) -> Outline {
    fn outline(breaks: &[usize], table: &DeTable<'_>) -> Outline {
        let keys = table.iter().map(|(key, value)| {
            let inner =
                if let DeValue::Table(inner) = value.get_ref() { outline(breaks, inner) } else { Outline::default() };
            (key.get_ref().to_string(), breaks.partition_point(|at| *at < key.span().start) + 1, inner)
        });
        Outline(keys.collect())
    }
    let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    DeTable::parse(text).map_or_default(|table| outline(&breaks, table.get_ref()))
}

fn outline_yaml(text: &str) -> Outline {
    serde_saphyr::from_str(text).unwrap_or_default()
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Keys;
        macro_rules! no_keys {
            ($($visit:ident($($value:ty)?)),*) => {$(
                fn $visit<E>(self $(, _: $value)?) -> Result<Outline, E> {
                    Ok(Outline::default())
                }
            )*};
        }
        impl<'de> serde::de::Visitor<'de> for Keys {
            type Value = Outline;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("any YAML")
            }

            no_keys!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

            fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
                while items.next_element::<Outline>()?.is_some() {}
                Ok(Outline::default())
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut entries: A) -> Result<Outline, A::Error> {
                let mut keys = Vec::new();
                while let Some((key, inner)) = entries.next_entry::<serde_saphyr::Spanned<String>, Outline>()? {
                    keys.push((key.value, key.referenced.line() as usize, inner));
                }
                Ok(Outline(keys))
            }
        }
        deserializer.deserialize_any(Keys)
    }
}
