//! Following a Jules session until its turn ends.

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::text::clip;
use metacore_http::Error;

use super::api::{Api, Session, State};
use super::story::{News, Story};
use super::{APPROVAL, Bookmark};
use crate::remote::answer::Reading;
use crate::remote::patience::{Backoff, OUTAGE, Outage};
use crate::remote::{Delivery, Job, RemoteTurn, Signs, write_bookmark};
use crate::{Conversation, Failure};

pub struct Following {
    pub api: Api,
    pub bookmark: Bookmark,
    pub approves_plans: bool,
    pub poll: Duration,
}

/// What is known of the session.
#[derive(Default)]
struct Seen {
    story: Story,
    news: News,
    state: State,
    /// How many plans there had been when the last was approved.
    approved: Option<u32>,
    /// The activities of the session's earlier turns have all been read.
    has_begun: bool,
}

impl Following {
    /// The state is read first, so that the activities that led to it are there.
    async fn look(&self, seen: &mut Seen, signs: &Signs) -> Result<Session, Error> {
        let (id, Seen { story, news, state, approved, has_begun }) = (&self.bookmark.session, seen);
        let session = self.api.session(id).await?;
        story
            .read_on(&self.api, id, |activity| match &self.bookmark.after {
                Some(earlier) if !*has_begun => *has_begun = activity.key() == earlier,
                _ => news.take(activity, signs),
            })
            .await?;
        // A wait in the service's queue is no stall, and no nudge would shorten it.
        if std::mem::replace(state, session.state.clone()) != session.state || session.state == State::Queued {
            signs.beat();
        }
        if session.state == State::AwaitingPlanApproval && self.approves_plans && *approved != Some(news.plans) {
            match self.api.approve_plan(id).await {
                // The plan was approved before it was listed, and the state lags behind.
                Err(error) if error.status() == Some(400) && approved.is_some() => {}
                approval => approval.map(|()| signs.note("approved the plan"))?,
            }
            *approved = Some(news.plans);
        }
        Ok(session)
    }

    /// After a message, the session still shows how its last turn ended. So each ending needs an activity of this one.
    fn ending(&self, session: Session, Seen { story, news, .. }: &mut Seen) -> Option<Result<Delivery, Failure>> {
        let is_first = self.bookmark.after.is_none();
        Some(match session.state {
            State::Completed if news.has_completed || is_first => {
                let output = session.outputs.into_iter().filter_map(|output| output.change_set?.git_patch).next_back();
                // Until the last activity is listed, the one before it may hold an earlier patch.
                let patch =
                    if news.has_completed { story.patch.take().or(output) } else { output.or(story.patch.take()) };
                let mut reading = Reading::default();
                reading.words(news.said.as_deref().unwrap_or_default());
                let patch = patch.unwrap_or_default();
                reading.diff(patch.unidiff_patch, Some(patch.base_commit_id).filter(|id| !id.is_empty()));
                reading.finish()
            }
            State::AwaitingUserFeedback => Ok(Delivery::question(news.said.as_deref()?)),
            State::AwaitingPlanApproval if !self.approves_plans => {
                let ask = format!("Answer `{APPROVAL}` to let Jules carry out this plan, or say what to change");
                Ok(Delivery::question(&format!("{ask}:\n{}", news.plan.as_deref()?)))
            }
            State::Failed => {
                let reason = news.failure.as_deref().unwrap_or("it gave no reason");
                Err(Failure::crash(format!("its session failed: {}", clip(reason, 2 << 10))))
            }
            State::Unknown(state) => {
                Err(Failure::crash(format!("its session is in an unknown state, `{}`", clip(&state, 80))))
            }
            _ => return None,
        })
    }
}

#[async_trait]
impl Job for Following {
    fn conversation(&self) -> Conversation {
        write_bookmark(&self.bookmark)
    }

    async fn outcome(self: Box<Self>, turn: &RemoteTurn) -> Result<Delivery, Failure> {
        let (mut seen, mut backoff, mut outage) = (Seen::default(), Backoff::up_to(self.poll), None);
        loop {
            match Box::pin(self.look(&mut seen, &turn.signs)).await {
                Ok(session) => {
                    if let Some(ending) = self.ending(session, &mut seen) {
                        return ending;
                    }
                    outage = None;
                    backoff.wait().await;
                }
                Err(error) => outage.get_or_insert_with(|| Outage::of(OUTAGE)).wait_out(error).await?,
            }
        }
    }
}
