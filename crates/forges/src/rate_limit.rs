//! How long a forge wants to be left alone.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use tokio::time::Instant;

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// For a limit that names no end. It doubles each time that the limit is met again, as GitHub asks.
const USUAL_REST: Duration = Duration::from_secs(60);
/// No forge's window is longer, so a longer wait is a wrong clock.
const LONGEST_REST: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub struct RateLimit {
    until: Option<Instant>,
    /// The rest that the last reply asked for.
    last: Option<Duration>,
}

impl RateLimit {
    pub fn resting(&self) -> Option<Duration> {
        self.until?.checked_duration_since(Instant::now())
    }

    /// Returns how long this reply asks for no further request.
    pub fn heed(&mut self, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Duration> {
        let unnamed = self.last.map_or(USUAL_REST, |last| USUAL_REST.max(last * 2));
        let asked = named_rest(headers, SystemTime::now()).or(is_limited(status, body).then_some(unnamed));
        self.last = asked.map(|rest| rest.clamp(SHORTEST_REST, LONGEST_REST));
        self.until = self.last.map(|rest| Instant::now() + rest);
        self.last
    }
}

fn named_rest(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let number =
        |names: &[&str]| names.iter().find_map(|name| headers.get(*name)?.to_str().ok()?.trim().parse::<u64>().ok());
    metacore_http::retry_after(headers, now).or_else(|| {
        number(&["x-ratelimit-remaining", "ratelimit-remaining"]).filter(|left| *left == 0)?;
        let reset = number(&["x-ratelimit-reset", "ratelimit-reset"]).map(Duration::from_secs);
        Some(reset.map_or(USUAL_REST, |reset| reset.saturating_sub(now.duration_since(UNIX_EPOCH).unwrap_or_default())))
    })
}

/// GitHub's secondary limit may be a 403 with no header of its own. Only its words tell it from a missing permission.
fn is_limited(status: StatusCode, body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Complaint {
        message: String,
    }
    let says_so =
        || serde_json::from_slice(body).is_ok_and(|it: Complaint| it.message.contains("secondary rate limit"));
    status == StatusCode::TOO_MANY_REQUESTS || (status == StatusCode::FORBIDDEN && says_so())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_rest_is_as_long_as_the_forge_asks() {
        let now = UNIX_EPOCH + Duration::from_secs(1000);
        let rest = |pairs| named_rest(&headers(pairs), now).map(|rest| rest.as_secs());
        assert_eq!(rest(&[("retry-after", "7")]), Some(7));
        assert_eq!(rest(&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")]), Some(90));
        assert_eq!(rest(&[("ratelimit-remaining", "0"), ("ratelimit-reset", "1030")]), Some(30));
        assert_eq!(rest(&[("x-ratelimit-remaining", "12"), ("x-ratelimit-reset", "1090")]), None);
    }

    #[test]
    fn a_limit_that_names_no_end_gets_a_minute_and_twice_as_long_each_time_up_to_an_hour() {
        let (mut limit, headers) = (RateLimit::default(), headers(&[("retry-after", "soon")]));
        let mut minutes = |status, message: &str| {
            let body = serde_json::json!({"message": message}).to_string();
            limit.heed(status, &headers, body.as_bytes()).map(|rest| rest.as_secs() / 60)
        };
        let rests = [(); 8].map(|()| minutes(StatusCode::FORBIDDEN, "You have exceeded a secondary rate limit."));
        assert_eq!(rests, [1, 2, 4, 8, 16, 32, 60, 60].map(Some));
        assert_eq!(minutes(StatusCode::FORBIDDEN, "Resource not accessible by integration"), None);
        assert_eq!(minutes(StatusCode::TOO_MANY_REQUESTS, ""), Some(1));
    }
}
