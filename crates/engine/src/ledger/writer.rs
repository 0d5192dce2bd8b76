//! The thread that runs the ledger, and the two ways to call on it.

use std::sync::Arc;

use metacore_core::Task;
use metacore_core::command::{Command, Context};
use tokio::sync::{mpsc, oneshot};

use super::{Committed, Job, Ledger, Outcome};
use crate::effects::BACKOFF;
use crate::{Engine, Error, Result};

/// The most commands in one transaction.
const MAX_GROUP: usize = 1024;
/// How often a group is decided again after another writer got in first.
const MAX_RACES: usize = 1000;

pub(crate) enum ToWriter {
    Decide(Box<Job>, oneshot::Sender<Outcome>),
    CatchUp(oneshot::Sender<Result<()>>),
    Stop(oneshot::Sender<()>),
}

/// The jobs that will share a transaction, and who waits for each.
#[derive(Default)]
struct Group {
    jobs: Vec<Job>,
    replies: Vec<oneshot::Sender<Outcome>>,
    races_lost: usize,
}

impl Engine {
    /// Returns once the command is refused, or durable and published.
    pub(crate) async fn decide(&self, command: Command) -> Result<Option<Arc<Task>>> {
        self.run(Job { command, key: None }).await
    }

    pub(crate) async fn run(&self, job: Job) -> Outcome {
        self.ask(|reply| ToWriter::Decide(job.into(), reply)).await
    }

    /// Returns once this node knows all that any node has acknowledged so far.
    pub async fn catch_up(&self) -> Result<()> {
        if self.node.is_some() { self.ask(ToWriter::CatchUp).await } else { Ok(()) }
    }

    async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<Result<T>>) -> ToWriter) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.writer.send(message(reply)).map_err(|_| Error::stopping())?;
        answer.await.map_err(|_| Error::stopping())?
    }

    pub(crate) async fn write(self, mut ledger: Ledger, mut inbox: mpsc::UnboundedReceiver<ToWriter>) {
        // If this thread dies, a hub that cannot write must not look alive.
        let _stop_the_rest = self.shutdown.clone().drop_guard();
        let (mut stop, mut group, mut arrived) = (None, Group::default(), Vec::new());
        while stop.is_none() || !group.jobs.is_empty() {
            // Whatever arrived during the last commit shares the next one, with the jobs of a race that was lost.
            let room = MAX_GROUP - group.jobs.len();
            if !group.jobs.is_empty() {
                arrived.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(room));
            } else if ledger.unsure.is_some() {
                // A task that a failed write did store must go on, even if nobody sends anything again.
                _ = tokio::time::timeout(BACKOFF[1], inbox.recv_many(&mut arrived, room)).await;
            } else {
                inbox.recv_many(&mut arrived, room).await;
            }
            let mut readers = Vec::new();
            for message in arrived.drain(..) {
                match message {
                    ToWriter::Decide(job, reply) => {
                        group.jobs.push(*job);
                        group.replies.push(reply);
                    }
                    ToWriter::CatchUp(reader) => readers.push(reader),
                    ToWriter::Stop(done) => stop = Some(done),
                }
            }
            let caught_up = ledger.catch_up().map(|changed| self.publish(&ledger, &changed));
            readers.into_iter().for_each(|reader| _ = reader.send(caught_up.clone()));
            let outcomes = match caught_up.and_then(|()| self.commit(&mut ledger, &mut group)) {
                Ok(None) => continue,
                Ok(Some(outcomes)) => outcomes,
                Err(error) => vec![Err(error); group.jobs.len()],
            };
            for (reply, outcome) in std::mem::take(&mut group).replies.into_iter().zip(outcomes) {
                _ = reply.send(outcome);
            }
        }
        drop((ledger, self));
        stop.map(|done| done.send(()));
    }

    /// None when the group must be decided again.
    fn commit(&self, ledger: &mut Ledger, group: &mut Group) -> Result<Option<Vec<Outcome>>> {
        let context = Context { node: self.node.as_ref().map(|node| node.id), ..self.site.context(crate::now()) };
        let Some(Committed { outcomes, changed }) = ledger.commit(&group.jobs, &context)? else {
            group.races_lost += 1;
            return if group.races_lost < MAX_RACES { Ok(None) } else { Err(Error::outraced()) };
        };
        self.publish(ledger, &changed);
        Ok(Some(outcomes))
    }
}
