//! The product's HTTP client, and how long a busy server is waited for.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use rustls::crypto::CryptoProvider;

const MAX_RETRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Long enough for a quota per minute. A quota per day may name a short delay too, again and again.
const MAX_TOTAL_WAIT: Duration = Duration::from_secs(90);

/// The process's TLS provider: the one that an embedding program has chosen, or else ring.
pub fn cryptography() -> Arc<CryptoProvider> {
    if CryptoProvider::get_default().is_none() {
        // It fails only where another thread got in first.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
        drop(rustls::crypto::ring::default_provider().install_default());
    }
    CryptoProvider::get_default().expect("one was just installed").clone()
}

/// The start of every HTTP client in the product. It follows no redirect, which would carry a key to another server.
pub fn http_client() -> reqwest::ClientBuilder {
    cryptography();
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("metacore/", env!("CARGO_PKG_VERSION")))
}

/// `error`, and then each error behind it.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

/// Why a request failed. The client's own message says only that it did, and shows a URL whose query may be signed.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    causes(&error).last().unwrap_or(&error).to_string()
}

/// What one request has used of its retries and its waiting.
#[derive(Default)]
pub struct Patience {
    retries: u32,
    waited: Duration,
}

impl Patience {
    /// The wait before the next try, which is what the server `asked` if it did. `None` means give up.
    pub fn next_wait(&mut self, asked: Option<Duration>) -> Option<Duration> {
        let wait = asked.unwrap_or(FIRST_WAIT * 2u32.pow(self.retries));
        self.waited = self.waited.saturating_add(wait);
        self.retries += 1;
        (self.retries <= MAX_RETRIES && self.waited <= MAX_TOTAL_WAIT).then_some(wait)
    }
}

/// The wait that a response's headers ask for.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000).or_else(|| {
        let value = header(RETRY_AFTER.as_str())?;
        seconds(value).or_else(|| Some(httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()))
    })
}

pub fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(asked: Option<Duration>) -> Vec<f64> {
        let mut patience = Patience::default();
        std::iter::from_fn(|| patience.next_wait(asked)).map(|wait| wait.as_secs_f64()).collect()
    }

    #[test]
    fn waits_double_unless_the_server_names_one_and_end_at_the_cap() {
        assert_eq!(waits(None), [0.5, 1.0, 2.0]);
        assert_eq!(waits(Some(Duration::from_secs(7))), [7.0, 7.0, 7.0]);
        assert_eq!(waits(Some(Duration::from_secs(36))), [36.0, 36.0]);
        assert!(waits(Some(Duration::MAX)).is_empty());
    }

    #[test]
    fn a_delay_is_read_as_seconds_milliseconds_or_a_date() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 12:00:00 GMT").unwrap();
        let read = |name: &str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            retry_after(&headers, now).map(|wait| wait.as_secs_f64())
        };
        assert_eq!(read("retry-after", "7"), Some(7.0));
        assert_eq!(read("retry-after-ms", "250"), Some(0.25));
        assert_eq!(read("retry-after", "Sat, 02 Jan 2027 12:00:30 GMT"), Some(30.0));
        assert_eq!(read("retry-after", "Sat, 02 Jan 2027 11:00:00 GMT"), Some(0.0));
        for nonsense in ["-1", "NaN", "1e300", "soon"] {
            assert_eq!(read("retry-after", nonsense), None, "{nonsense}");
        }
    }
}
