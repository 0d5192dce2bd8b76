//! Sorts a program's errors into those that pass by waiting, those that need a login or money, and the rest.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::Failure;

static STATUS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)(?:status|code|API Error)[":\\ ]{1,5}([45][0-9]{2})\b"#).expect("it is valid"));

/// The programs' own words for errors that come with no status.
const LIMIT_PHRASES: [&str; 7] = [
    "usage limit",
    "rate limit",
    "resource_exhausted",
    "daily quota",
    "exceeded your current quota",
    "at capacity",
    "capacity is unavailable",
];
const LOGIN_PHRASES: [&str; 4] = ["not logged in", "sign in again", "api_key_invalid", "api key not valid"];
/// These come with a rate limit's status too. The last is Google's for a model that the plan does not include.
static BILLING: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = r"(?i)insufficient_quota|quota exceeded\. check your plan|out of credits|spend(ing)? (cap|limit)|to use codex with your chatgpt plan|limit: 0(\.?$|\.?[^\d.])";
    Regex::new(phrases).expect("it is valid")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    RateLimit,
    Login,
    Billing,
    Other,
}

impl Trouble {
    pub fn of_status(status: u64) -> Self {
        match status {
            // The last two are how providers say that they are overloaded.
            429 | 503 | 529 => Self::RateLimit,
            401 | 403 => Self::Login,
            402 => Self::Billing,
            _ => Self::Other,
        }
    }

    /// For programs whose errors have only text. Pass it their own error, never what a model or a tool said.
    pub fn of_error(message: &str) -> Self {
        Self::of_error_with(None, message)
    }

    /// For an error whose HTTP status may be known apart from its text.
    pub fn of_error_with(status: Option<u64>, message: &str) -> Self {
        let status = status.or_else(|| STATUS.captures(message)?[1].parse().ok());
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        match status.map_or(Self::Other, Self::of_status) {
            Self::Other | Self::RateLimit if BILLING.is_match(message) => Self::Billing,
            Self::Other if says(&LOGIN_PHRASES) => Self::Login,
            Self::Other if says(&LIMIT_PHRASES) => Self::RateLimit,
            trouble => trouble,
        }
    }

    pub fn failure(self, message: &str, retry_after: Option<Duration>, login_advice: &str) -> Failure {
        let message = metacore_contracts::text::clip(message.trim(), 1 << 10);
        match self {
            Self::RateLimit => Failure::RateLimited { retry_after, message: message.into() },
            Self::Login => {
                Failure::Login { message: format!("the agent's login was refused ({message}). {login_advice}") }
            }
            Self::Billing => Failure::Login {
                message: format!(
                    "the agent's account has no credit or quota for this ({message}). Add some, or raise its limit."
                ),
            },
            Self::Other => Failure::crash(format!("the agent stopped with an error: {message}")),
        }
    }
}
