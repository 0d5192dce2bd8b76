//! How a checkout is made ready, and when what was made for one commit will not do for another.

use std::path::PathBuf;
use std::sync::Arc;

use metacore_contracts::rules::Rules;
use metacore_contracts::{CommitId, EntryKind};
use metacore_sandbox::{Env, Redactor};

use crate::cache::{Key, digest};
use crate::copies::Copies;
use crate::error::Result;
use crate::gates::{Gates, Site};
use crate::kept::subtrees;
use crate::template::Template;

/// All that a run depends on, other than its tree and its command.
pub struct Recipe {
    pub site: Arc<Site>,
    pub rules: Arc<Rules>,
    pub toolchain: Arc<Env>,
    pub base: CommitId,
    pub log: Option<PathBuf>,
    pub key: Key,
    pub copies: Copies,
    pub redactor: Redactor,
    pub template: Arc<Template>,
}

impl Recipe {
    pub fn new(gates: &Gates, rules: Arc<Rules>, toolchain: Arc<Env>, base: CommitId) -> Result<Self> {
        let (site, template) = (gates.site.clone(), gates.template.clone());
        let copies = Copies::read(site.user_checkout.as_deref(), &site.copy)?;
        let key = digest(&(&rules.setup, &rules.setup_inputs, &rules.keep, &toolchain, &copies));
        let secrets = copies.secrets();
        let redactor = if secrets.is_empty() { site.redactor.clone() } else { site.redactor.with(secrets) };
        Ok(Self { site, rules, toolchain, base, log: None, key, copies, redactor, template })
    }

    pub fn setup(&self) -> Option<&str> {
        self.rules.setup.as_deref().filter(|setup| !setup.trim().is_empty())
    }

    /// Whether what was made at `older` cannot simply be used at `newer`.
    pub fn drift(&self, older: CommitId, newer: CommitId) -> Result<Drift> {
        let changes = self.site.store.changes(older, newer)?;
        let inputs = subtrees(&self.rules.setup_inputs)?;
        // With nothing declared, set-up may well install a copy of the code under test.
        let is_input = |path| inputs.contains(path) || self.rules.setup_inputs.is_empty() && self.rules.keep.is_empty();
        Ok(if !self.rules.keep.is_empty() && changes.iter().any(|change| change.entry == EntryKind::Symlink) {
            Drift::Links
        } else if self.setup().is_some() && changes.iter().any(|change| is_input(&change.path)) {
            Drift::Inputs
        } else {
            Drift::None
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Drift {
    None,
    Inputs,
    /// Build tools go by the age of a link's target, so a new link to an old file would look unchanged.
    Links,
}
