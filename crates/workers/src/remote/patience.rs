//! How long a remote service's passing troubles are waited out, and what its lasting ones mean.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Failure;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Before a turn is handed over nothing is at stake, so a wrong address is reported soon.
pub const TO_BEGIN: Duration = Duration::from_secs(5);
/// Afterwards, paid work is.
pub const OUTAGE: Duration = Duration::from_secs(5 * 60);
/// The longest wait between two looks at a turn, unless the settings give one.
pub const POLL: Duration = Duration::from_secs(5);

pub trait Trouble: Display {
    fn http(&self) -> Option<&metacore_http::Error>;

    fn is_passing(&self) -> bool {
        self.http().is_some_and(metacore_http::Error::is_passing)
    }

    fn failure(&self) -> Failure {
        let message = self.to_string();
        match self.http() {
            Some(&metacore_http::Error::Status { status, retry_after, .. }) if status == 429 => {
                Failure::RateLimited { retry_after, message }
            }
            Some(error) if matches!(error.status(), Some(401 | 403)) => {
                Failure::Login { message: format!("{message}. Check the credential that `api_key_env` names") }
            }
            _ => Failure::Crash { message },
        }
    }
}

impl Trouble for metacore_http::Error {
    fn http(&self) -> Option<&metacore_http::Error> {
        Some(self)
    }
}

impl Trouble for metacore_a2a::Error {
    fn http(&self) -> Option<&metacore_http::Error> {
        self.http()
    }
}

impl From<metacore_http::Error> for Failure {
    fn from(error: metacore_http::Error) -> Self {
        error.failure()
    }
}

impl From<metacore_a2a::Error> for Failure {
    fn from(error: metacore_a2a::Error) -> Self {
        error.failure()
    }
}

/// Waits that double up to a limit, so that a short turn is seen soon and a long one costs few calls.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST_WAIT.min(longest), longest }
    }

    pub async fn wait(&mut self) {
        sleep(self.next).await;
        self.next = self.longest.min(self.next * 2);
    }
}

/// A run of failed tries.
pub struct Outage {
    until: Instant,
    backoff: Backoff,
    is_repeat: bool,
}

impl Outage {
    /// It is borne from now on for about as long as `patience`, and for one more try in any case.
    pub fn of(patience: Duration) -> Self {
        Self { until: Instant::now() + patience, backoff: Backoff::up_to(LONGEST_WAIT), is_repeat: false }
    }

    /// Returns when it is time for the next try, or gives `trouble` back.
    pub async fn wait_out<E: Trouble>(&mut self, trouble: E) -> Result<(), E> {
        let is_repeat = std::mem::replace(&mut self.is_repeat, true);
        if !trouble.is_passing() || (is_repeat && Instant::now() >= self.until) {
            return Err(trouble);
        }
        self.backoff.wait().await;
        Ok(())
    }
}

/// Tries again while the trouble may pass. `attempt` is told whether it is a repeat.
pub async fn persist<T, E: Trouble, F: Future<Output = Result<T, E>>>(
    patience: Duration,
    attempt: impl Fn(bool) -> F,
) -> Result<T, E> {
    let mut outage = Outage::of(patience);
    loop {
        // Boxed, so that a turn that only waits holds no room for a request.
        match Box::pin(attempt(outage.is_repeat)).await {
            Ok(value) => return Ok(value),
            Err(trouble) => outage.wait_out(trouble).await?,
        }
    }
}
