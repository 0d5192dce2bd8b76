//! When a silent worker is nudged and when it is stopped, on time that the caller supplies.

use std::time::Duration;

use metacore_contracts::rules::WatchdogRules;

use crate::{Hold, HoldKind};

const NUDGES: [&str; 2] = [
    "You have shown no sign of life for a while. Continue with the task.",
    "You still show no sign of life. Find out what is holding you up: a command that waits for input, or one that \
     never ends. Work around it, or end your turn with the decision `blocked` and say what is in the way.",
];

/// The share of a core that counts as real work. An idle runtime's timers stay below it.
const BUSY_SHARE: f64 = 0.05;
const LONGEST_TICK: Duration = Duration::from_secs(1);
const LONGEST_START_UP: Duration = Duration::from_secs(15);

/// What a worker has done since the last tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
    /// It wrote output or sent a heartbeat.
    pub spoke: bool,
    pub cpu: Duration,
    pub gate_running: bool,
    /// It is outside the hub and has not said that it started, so silence means nothing.
    pub unwatched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alarm {
    Nudge(&'static str),
    Stop(Hold),
}

/// Watches one dispatch.
#[derive(Debug)]
pub struct Watchdog {
    rules: WatchdogRules,
    ran: Duration,
    quiet: Duration,
    nudges: usize,
    /// What is left of the time in which a restarted worker is only starting up.
    start_up: Duration,
}

impl Watchdog {
    pub fn new(rules: WatchdogRules) -> Self {
        Self { rules, ran: Duration::ZERO, quiet: Duration::ZERO, nudges: 0, start_up: Duration::ZERO }
    }

    /// How often to call `tick`.
    pub fn period(&self) -> Duration {
        (self.rules.stall.0.min(self.rules.deadline.0) / 4).clamp(Duration::from_millis(10), LONGEST_TICK)
    }

    /// The worker was restarted to take a nudge. Its start-up noise does not show that it is working again.
    pub fn restarted(&mut self) {
        self.start_up = (self.rules.stall.0 / 2).min(LONGEST_START_UP);
    }

    pub fn tick(&mut self, elapsed: Duration, signs: Signs) -> Option<Alarm> {
        // A tick that comes far too late means that the machine slept, and the worker with it.
        let awake = elapsed.min(self.period() * 2);
        let is_starting = !self.start_up.is_zero();
        self.start_up = self.start_up.saturating_sub(awake);
        if !signs.gate_running {
            self.ran += awake;
        }
        if signs.spoke || signs.gate_running || signs.unwatched || signs.cpu > awake.mul_f64(BUSY_SHARE) {
            self.quiet = Duration::ZERO;
            self.nudges = if is_starting { self.nudges } else { 0 };
        } else {
            self.quiet += awake;
        }

        let WatchdogRules { stall, deadline } = self.rules;
        if self.ran >= deadline.0 {
            return Some(Alarm::Stop(Hold::new(HoldKind::Budget, format!("It reached its `deadline` of {deadline}"))));
        } else if self.quiet < stall.0 {
            return None;
        }
        (self.quiet, self.nudges) = (Duration::ZERO, self.nudges + 1);
        Some(NUDGES.get(self.nudges - 1).map_or_else(
            || {
                Alarm::Stop(Hold::new(
                    HoldKind::Stalled,
                    format!("The worker was silent for {stall} after each of two nudges"),
                ))
            },
            |nudge| Alarm::Nudge(nudge),
        ))
    }
}

/// How long a provider's rate limit pauses its worker, when it is met for the `streak`th time in a row.
pub fn rate_limit_pause(retry_after: Option<Duration>, streak: u32) -> Duration {
    const FIRST: Duration = Duration::from_secs(15);
    const LONGEST_GUESS: Duration = Duration::from_secs(15 * 60);
    let growth = 1 << streak.saturating_sub(1).min(10);
    match retry_after {
        // A daily quota can name a short delay again and again.
        Some(named) => named.max((Duration::from_secs(1) * growth).min(LONGEST_GUESS)).min(MAX_RATE_LIMITED),
        None => (FIRST * growth).min(LONGEST_GUESS),
    }
}

/// How long one dispatch waits out rate limits before it is held.
pub const MAX_RATE_LIMITED: Duration = Duration::from_secs(24 * 3600);

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const SILENT: Signs = Signs { spoke: false, cpu: Duration::ZERO, gate_running: false, unwatched: false };

    /// The second of each alarm, with the kind of hold if it stops the worker.
    fn alarms(seconds: u64, signs: impl Fn(u64) -> Signs) -> Vec<(u64, Option<HoldKind>)> {
        let (mut dog, mut alarms) = (Watchdog::new(WatchdogRules::default()), Vec::new());
        for second in 1..=seconds {
            match dog.tick(SECOND, signs(second)) {
                Some(Alarm::Nudge(_)) => {
                    dog.restarted();
                    alarms.push((second, None));
                }
                Some(Alarm::Stop(hold)) => return [alarms, vec![(second, Some(hold.kind))]].concat(),
                None => {}
            }
        }
        alarms
    }

    #[test]
    fn silence_gets_two_nudges_then_the_breaker() {
        assert_eq!(alarms(9999, |_| SILENT), [(120, None), (240, None), (360, Some(HoldKind::Stalled))]);
    }

    #[test]
    fn a_sign_of_life_resets_the_count() {
        let spoke_once = alarms(9999, |second| Signs { spoke: second == 300, ..SILENT });
        assert_eq!(spoke_once[2..], [(420, None), (540, None), (660, Some(HoldKind::Stalled))]);
    }

    #[test]
    fn the_noise_of_a_restart_does_not_reset_the_count() {
        let greets = alarms(9999, |second| Signs { spoke: [121, 242].contains(&second), ..SILENT });
        assert_eq!(greets.last(), Some(&(362, Some(HoldKind::Stalled))));
    }

    #[test]
    fn real_work_is_life_and_an_idle_runtime_is_not() {
        assert_eq!(alarms(3000, |_| Signs { cpu: SECOND / 2, ..SILENT }), []);
        assert_eq!(alarms(120, |_| Signs { cpu: SECOND / 100, ..SILENT }), [(120, None)]);
    }

    #[test]
    fn chatter_ends_at_the_deadline_and_gate_time_is_not_counted() {
        let chatter = alarms(9999, |second| Signs { spoke: true, gate_running: second <= 500, ..SILENT });
        assert_eq!(chatter, [(4100, Some(HoldKind::Budget))]);
    }

    #[test]
    fn a_night_asleep_is_no_stall() {
        assert_eq!(Watchdog::new(WatchdogRules::default()).tick(SECOND * 8 * 3600, SILENT), None);
    }

    #[test]
    fn a_rate_limit_honours_the_named_delay_and_otherwise_backs_off() {
        assert_eq!(rate_limit_pause(Some(SECOND * 36), 1), SECOND * 36);
        assert_eq!([1, 2, 99].map(|streak| rate_limit_pause(None, streak).as_secs()), [15, 30, 900]);
        assert_eq!(rate_limit_pause(Some(SECOND), 99), SECOND * 900);
    }
}
