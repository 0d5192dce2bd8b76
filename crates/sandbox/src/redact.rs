//! Keeps secrets out of text that is stored or shown.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use regex::Regex;

const MARK: &str = "<redacted>";
/// Replacing anything shorter would shred ordinary text.
const SHORTEST_SECRET: usize = 6;

const SECRET_WORDS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY"];
const SECRET_LAST_WORDS: [&str; 7] = ["KEY", "AUTH", "PASS", "PAT", "IDENT", "CREDENTIAL", "CREDENTIALS"];
const PLACE_LAST_WORDS: [&str; 4] = ["FILE", "PATH", "DIR", "URL"];

static KEY_SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"mct_[A-Za-z0-9_.]+",
        r"\bsk-[A-Za-z0-9_-]{20,}",
        r"\bgh[pousr]_[A-Za-z0-9]{30,}",
        r"\b(?:github_pat_|glpat-|npm_|pypi-|xox[abprs]-)[A-Za-z0-9_-]*[A-Za-z0-9]{20}[A-Za-z0-9_-]*",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\b(?:AIza|ya29\.)[A-Za-z0-9_-]{30,}",
        r"\beyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{10,}",
        r"\bBearer [A-Za-z0-9._~+/=-]{20,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ];
    Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("the patterns are valid")
});

/// A user name alone is taken for a token when it is long.
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"://(?:[^ \t\r\n/:@"']*:[^ \t\r\n/"']+|[A-Za-z0-9_-]{20,})@"#).expect("the pattern is valid")
});

/// Replaces known secret values, common key shapes, URL passwords and the hub's tokens. Cheap to clone.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Longest first, so that a secret that contains another goes whole.
    secrets: Arc<Vec<String>>,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self::default().with(secrets)
    }

    #[must_use]
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        let mut secrets = Vec::clone(&self.secrets);
        for secret in more {
            // Output is stored line by line.
            let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET);
            secrets.extend(lines.map(str::to_owned));
        }
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        secrets.dedup();
        Self { secrets: Arc::new(secrets) }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.secrets.iter() {
            if text.contains(secret.as_str()) {
                text = text.replace(secret.as_str(), MARK).into();
            }
        }
        for (pattern, replacement) in [(&URL_PASSWORD, "://<redacted>@"), (&KEY_SHAPES, MARK)] {
            if let Cow::Owned(changed) = pattern.replace_all(&text, replacement) {
                text = changed.into();
            }
        }
        text
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// The values of the variables whose names look secret.
pub fn secrets_in(vars: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    vars.into_iter().filter(|(name, _)| looks_secret(name)).map(|(_, value)| value).collect()
}

pub(crate) fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
    let last = words.last().copied().unwrap_or_default();
    SECRET_LAST_WORDS.contains(&last)
        || (!PLACE_LAST_WORDS.contains(&last)
            && words.iter().any(|word| SECRET_WORDS.iter().any(|secret| word.ends_with(secret))))
}

pub fn without_url_passwords(text: &str) -> Cow<'_, str> {
    if text.contains('@') { URL_PASSWORD.replace_all(text, "://") } else { text.into() }
}
