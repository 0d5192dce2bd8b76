//! Agents' workspaces: pooled checkouts, each lent to one dispatch until its work is saved.

use std::collections::HashMap;
use std::sync::Arc;

use metacore_contracts::rules::Rules;
use metacore_contracts::{CommitId, DispatchId};
use metacore_core::Task;
use metacore_gates::Gates;
use metacore_git::{Checkout, Pool, Snapshot};
use metacore_sandbox::{Confinement, Env};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::{Error, Result, blocking};

type Loan = Option<Checkout>;

pub(super) struct Workspaces {
    pub pool: Arc<Pool>,
    loans: Mutex<HashMap<DispatchId, Arc<tokio::sync::Mutex<Loan>>>>,
}

impl Workspaces {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, loans: Mutex::default() }
    }

    /// The dispatch's checkout, whether this daemon or an earlier one lent it.
    async fn loan(&self, dispatch: DispatchId) -> OwnedMutexGuard<Loan> {
        let loan = self.loans.lock().entry(dispatch).or_default().clone();
        let mut loan = loan.lock_owned().await;
        if loan.is_none() {
            *loan = self.pool.held_by(&dispatch.to_string());
        }
        loan
    }

    pub async fn lend(
        &self,
        gates: &Gates,
        task: &Task,
        dispatch: DispatchId,
        rules: &Rules,
        toolchain: &Env,
    ) -> Result<Confinement> {
        let mut loan = self.loan(dispatch).await;
        match loan.take() {
            Some(checkout) if checkout.path().is_dir() => {
                return Ok(gates.confine(loan.insert(checkout), rules, toolchain));
            }
            Some(gone) => blocking(|| gone.release()).await?,
            None => {}
        }
        let mut checkout = self.pool.lease(&dispatch.to_string(), &task.id.to_string()).await?;
        let prepared = gates.prepare_workspace(&mut checkout, rules, task.base, task.head(), toolchain).await;
        let confinement = prepared.map_err(Error::invalid)?;
        blocking(move || loan.insert(checkout).start()).await?;
        Ok(confinement)
    }

    pub async fn snapshot(
        &self,
        gates: &Gates,
        dispatch: DispatchId,
        base: CommitId,
        rules: &Rules,
    ) -> Result<Option<Snapshot>> {
        let mut loan = self.loan(dispatch).await;
        let Some(checkout) = loan.as_ref().filter(|checkout| checkout.path().is_dir()) else { return Ok(None) };
        let never = gates.never_committed(checkout, rules);
        blocking(move || match loan.as_mut().map(|checkout| checkout.snapshot(base, &never)) {
            Some(Err(metacore_git::Error::WorkspaceGone(_))) => Ok(None),
            taken => taken.transpose(),
        })
        .await
    }

    pub async fn take_back(&self, dispatch: DispatchId) -> Result<()> {
        let mut loan = self.loan(dispatch).await;
        let released = blocking(move || loan.take().map_or(Ok(()), Checkout::release)).await;
        self.loans.lock().remove(&dispatch);
        released
    }
}
