//! The dead-letter queue: refused input, with its cause.

use std::sync::Arc;

use metacore_contracts::{schema, text};
use metacore_core::{Action, Caller, Fault, Task};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Input;
use crate::api::DeadLetter;
use crate::ledger::decode;
use crate::{Engine, Error, Result, blocking};

/// Each role has its own bound, so that a flood from one evicts no other's letters.
const MAX_LETTERS_PER_ROLE: usize = 1000;
const MAX_LETTER_BYTES: usize = 64 << 10;
/// Redaction looks this far past the cut, so that the cut cannot leave half a secret.
const SECRET_MARGIN: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
struct Stored {
    caller: Option<Caller>,
    letter: DeadLetter,
}

impl Engine {
    /// Dead-letters `input`, unless the fault was the hub's own, and returns the error for its sender.
    pub(crate) async fn refuse(&self, caller: Option<Caller>, input: Input<'_>, mut error: Error) -> Error {
        error.message = self.site.redact(&error.message);
        if error.fault == Fault::Unavailable {
            return error;
        }
        let fits = input.body.len() <= MAX_LETTER_BYTES;
        let mut event = schema::parse(if fits { input.body } else { b"" }).unwrap_or_else(|_| {
            String::from_utf8_lossy(&input.body[..input.body.len().min(MAX_LETTER_BYTES + SECRET_MARGIN)]).into()
        });
        // A shell's variables are for gates, not for reading.
        if let Value::Object(fields) = &mut event {
            fields.remove("env");
            *fields = std::mem::take(fields).into_iter().map(|(key, value)| (self.site.redact(&key), value)).collect();
        }
        // Replayed with a mark in place of a secret, these would be other work than was sent.
        let work = |event: &Value| ["diff", "prompt"].map(|field| event.get(field).cloned());
        let sent = work(&event);
        self.redact_all(&mut event);
        let whole = fits && work(&event) == sent;
        if let Value::String(raw) = &mut event {
            *raw = text::clip(raw, MAX_LETTER_BYTES).into_owned();
        }
        let role = caller.map(Caller::role);
        let letter = DeadLetter {
            id: String::new(),
            at: crate::now(),
            from: role,
            to: input.to,
            event,
            whole,
            errors: vec![error.message.clone()],
        };
        let json = serde_json::to_string(&Stored { caller, letter }).expect("a letter is plain data");
        let (store, class) = (self.store.clone(), role.map_or_else(String::new, |role| role.to_string()));
        if let Err(failure) = blocking(move || store.add_letter(&class, MAX_LETTERS_PER_ROLE, &json)).await {
            tracing::error!("refused input could not be kept: {failure}");
        }
        self.supervisor.unlogged.send_replace(());
        error
    }

    async fn letters(&self, caller: Caller) -> Result<Vec<(u64, Stored)>> {
        caller.may(Action::Operate)?;
        let store = self.store.clone();
        let read = |(id, json): (u64, String)| {
            let mut stored: Stored = decode(format_args!("dead letter d{id}"), &json)?;
            stored.letter.id = format!("d{id}");
            Ok((id, stored))
        };
        blocking(move || store.letters()).await?.into_iter().map(read).collect()
    }

    /// Oldest first.
    pub async fn dead_letters(&self, caller: Caller) -> Result<Vec<DeadLetter>> {
        Ok(self.letters(caller).await?.into_iter().map(|(_, stored)| stored.letter).collect())
    }

    /// Sends a letter again as its own sender, never as the operator. It leaves the DLQ only if it is taken.
    pub async fn replay(&self, caller: Caller, id: &str) -> Result<Arc<Task>> {
        let found = self.letters(caller).await?.into_iter().find(|(_, stored)| stored.letter.id == id);
        let missing = || Error::new(Fault::NotFound, format!("there is no dead letter `{}`", text::clip(id, 40)));
        let (number, Stored { caller: sender, letter }) =
            found.ok_or_else(|| missing().hint("`metacore dlq list` shows them"))?;
        let (Some(sender), None) = (sender, letter.obstacle()) else {
            let cannot = format!("{id} cannot be replayed: {}", letter.obstacle().unwrap_or_default());
            return Err(Error::new(Fault::Conflict, cannot).hint("send it again yourself"));
        };
        let body = if let Value::String(raw) = letter.event { raw } else { letter.event.to_string() };
        let task = self.take(sender, Input { to: letter.to, body: body.as_bytes(), idempotency_key: None }).await?;
        let store = self.store.clone();
        blocking(move || store.remove_letter(number)).await?;
        Ok(task)
    }
}
