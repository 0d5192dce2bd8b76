//! Any program: the prompt on standard input, the handoff in a file, and exit status 0 to end the turn.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use metacore_contracts::messages::MAX_HANDOFF_BYTES;
use metacore_sandbox::{read_untrusted, remove_untrusted};

use super::Adapter;
use crate::dialect::{Dialect, Link};
use crate::stage::{Stage, text};
use crate::{Conversation, Failure, Turn, TurnEnd};

pub struct Command;

impl Adapter for Command {
    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        _: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>> {
        let handoff = stage.own.join("handoff");
        remove_untrusted(&handoff)?;
        stage.set("METACORE_HANDOFF", text(&handoff));
        link.send_only(&turn.prompt);
        Ok(Box::new(Plain { handoff }))
    }
}

struct Plain {
    handoff: PathBuf,
}

impl Dialect for Plain {
    fn has_events(&self) -> bool {
        false
    }

    fn answer(&self) -> Option<TurnEnd> {
        None
    }

    fn exit(&mut self, status: ExitStatus) -> Option<TurnEnd> {
        status.success().then(|| match read_untrusted(&self.handoff, MAX_HANDOFF_BYTES as u64) {
            Ok(bytes) => TurnEnd::Done { handoff: String::from_utf8_lossy_owned(bytes) },
            Err(error) if error.kind() == io::ErrorKind::NotFound => TurnEnd::Done { handoff: String::new() },
            Err(error) => TurnEnd::Failed(Failure::crash(format!("could not read $METACORE_HANDOFF: {error}"))),
        })
    }
}
