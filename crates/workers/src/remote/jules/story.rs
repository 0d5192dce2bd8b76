//! What a session's activities come to.

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use metacore_http::Error;

use super::api::{Activity, Api, Patch, Step};
use crate::LineKind;
use crate::remote::Signs;

/// In one reading. Past it, the service is taken to page in a circle.
const MAX_PAGES: usize = 1000;
/// The API filters for strictly newer activities, which would miss one that has the same time as the last.
const OVERLAP: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Story {
    read: HashSet<String>,
    read_until: Option<SystemTime>,
    /// The key of the newest activity that was read.
    pub newest: Option<String>,
    /// Each patch holds all that came before it.
    pub patch: Option<Patch>,
}

/// What happened in one turn.
#[derive(Default)]
pub struct News {
    pub said: Option<String>,
    pub plan: Option<String>,
    pub plans: u32,
    pub failure: Option<String>,
    pub has_completed: bool,
}

impl Story {
    /// Shows `seen` each activity that is new, oldest first. After an error it goes on where it stopped.
    pub async fn read_on(&mut self, api: &Api, session: &str, mut seen: impl FnMut(&Activity)) -> Result<(), Error> {
        let after = self.read_until.and_then(|time| time.checked_sub(OVERLAP)).filter(|time| *time > UNIX_EPOCH);
        let (after, mut token) = (after.map(|time| humantime::format_rfc3339_micros(time).to_string()), None);
        for _ in 0..MAX_PAGES {
            let page = api.activities(session, after.as_deref(), token.as_deref()).await?;
            token = page.next();
            for activity in page.items {
                if self.read.insert(activity.key().to_owned()) {
                    seen(&activity);
                    self.newest = Some(activity.key().to_owned());
                    self.read_until = humantime::parse_rfc3339(&activity.create_time).ok();
                    let mut patches =
                        activity.artifacts.into_iter().filter_map(|artifact| artifact.change_set?.git_patch);
                    self.patch = patches.next_back().or(self.patch.take());
                }
            }
            if token.is_none() {
                return Ok(());
            }
        }
        Err(Error::Malformed(format!("its activities fill more than {MAX_PAGES} pages")))
    }
}

impl News {
    pub fn take(&mut self, activity: &Activity, signs: &Signs) {
        // The hub's own messages come back as activities, and a nudge must not pass for an answer to itself.
        if activity.user_messaged.is_some() {
            return;
        }
        signs.beat();
        let describe = |Step { title, description }: &Step| format!("{title} {description}").trim().to_owned();
        if let Some(said) = &activity.agent_messaged {
            signs.write(LineKind::Say, self.said.insert(said.text.clone()).as_str());
        }
        if let Some(generated) = &activity.plan_generated {
            let steps = (1..).zip(&generated.plan.steps).map(|(number, step)| format!("{number}. {}", describe(step)));
            signs.write(LineKind::Say, self.plan.insert(steps.collect::<Vec<_>>().join("\n")).as_str());
            self.plans += 1;
        }
        if let Some(step) = &activity.progress_updated {
            signs.write(LineKind::Output, describe(step));
        }
        for run in activity.artifacts.iter().filter_map(|artifact| artifact.bash_output.as_ref()) {
            signs.write(LineKind::Tool, &run.command);
            signs.write(LineKind::ToolResult, &run.output);
        }
        self.failure = activity.session_failed.as_ref().map(|failed| failed.text.clone()).or(self.failure.take());
        self.has_completed |= activity.session_completed.is_some();
    }
}
