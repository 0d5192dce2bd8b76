//! One connection to the server, made again whenever it is lost.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Notification, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use crate::Result;

pub(super) type Wake = Arc<Listeners>;
type OnRing = Box<dyn Fn(&str) + Send + Sync>;
pub(super) type Params<'a> = [&'a (dyn ToSql + Sync)];

/// A setting of `off` would acknowledge what a crash can lose. Stronger ones stay. Under a stricter isolation, a
/// writer that lost a race would get an error. A node that freezes in a transaction must not keep its locks.
/// Every statement has an index, and a plan made while the tables were small must still use it when they are not.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '60s';
    SET enable_seqscan = off;
    SET jit = off;
    SET search_path = metacore";

#[derive(Default)]
pub(super) struct Listeners {
    pub appended: OnceLock<Box<dyn Fn(u64) + Send + Sync>>,
    pub rung: OnceLock<OnRing>,
}

impl Listeners {
    fn tell(&self, news: &Notification) {
        match (news.channel(), self.appended.get(), self.rung.get()) {
            ("metacore", Some(wake), _) => news.payload().parse().into_iter().for_each(wake),
            ("metacore_ring", _, Some(wake)) => wake(news.payload()),
            _ => {}
        }
    }
}

pub(super) struct Link {
    address: Address,
    /// For the link that listens.
    wake: Option<Wake>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
}

pub(super) struct Session {
    pub client: Client,
    statements: Mutex<HashMap<&'static str, Statement>>,
    socket: AbortOnDropHandle<()>,
}

impl Link {
    pub fn new(address: Address, wake: Option<Wake>) -> Self {
        Self { address, wake, session: Default::default() }
    }

    pub async fn session(&self) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        if let Some(open) = current.as_ref().filter(|session| !session.client.is_closed()) {
            return Ok(open.clone());
        }
        let (client, mut connection) = self.address.config.connect(self.address.tls.clone()).await?;
        let wake = self.wake.clone().unwrap_or_default();
        let socket = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(news) = message {
                    wake.tell(&news);
                }
            }
        }));
        client.batch_execute(SESSION).await?;
        if self.wake.is_some() {
            client.batch_execute("LISTEN metacore; LISTEN metacore_ring").await?;
        }
        Ok(current.insert(Arc::new(Session { client, statements: Mutex::default(), socket })).clone())
    }

    /// Gives up a connection on which the server has stopped answering.
    pub fn hang_up(&self) {
        if let Some(session) = self.session.try_lock().ok().and_then(|mut current| current.take()) {
            session.socket.abort();
        }
    }
}

impl Session {
    pub async fn query(&self, sql: &'static str, params: &Params<'_>) -> Result<Vec<Row>> {
        let known = self.statements.lock().get(sql).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare(sql).await?;
                self.statements.lock().insert(sql, statement.clone());
                statement
            }
        };
        Ok(self.client.query(&statement, params).await?)
    }
}
