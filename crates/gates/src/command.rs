//! Runs one shell command in the sandbox, within bounds of time and output.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use metacore_contracts::text::{printable, tail};
use metacore_core::judge::Ending;
use metacore_sandbox::{Confinement, Launch, Redactor, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::reports::plain;

/// Of each stream, for the log and for telling whether the sandbox is at fault.
const TAIL_BYTES: usize = 64 << 10;
/// Of each stream, for a prompt.
const EXCERPT_BYTES: usize = 1500;
const MOST_LOG_BYTES: u64 = 16 << 20;
/// How long output may stay open after every process has ended.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);
/// With less free space than this, a failure says nothing about the change.
const LEAST_FREE_BYTES: u64 = 16 << 20;

pub struct Command<'a> {
    pub text: &'a str,
    pub confinement: Confinement,
    pub timeout: Duration,
    /// How much of the standard output to return whole.
    pub stdout_bytes: usize,
    pub redactor: &'a Redactor,
    pub log: Option<&'a Path>,
}

pub struct Finished {
    pub ending: Ending,
    /// `None` when there was more than was asked for.
    pub stdout: Option<Vec<u8>>,
    pub excerpt: String,
    pub blame: Option<String>,
}

/// The whole of a stream while it is short enough, and its end after that.
struct Capture {
    bytes: Vec<u8>,
    most: usize,
    cut: bool,
}

impl Capture {
    fn new(most: usize) -> Self {
        Self { bytes: Vec::new(), most: most.max(2 * TAIL_BYTES), cut: false }
    }

    async fn fill(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        while stream.read_buf(&mut self.bytes).await.is_ok_and(|read| read > 0) {
            if self.bytes.len() > self.most {
                self.bytes.drain(..self.bytes.len() - TAIL_BYTES);
                self.cut = true;
            }
        }
    }

    fn end(&self, redactor: &Redactor) -> String {
        let end = &self.bytes[self.bytes.len().saturating_sub(TAIL_BYTES)..];
        printable(&redactor.redact(&plain(&String::from_utf8_lossy(end)))).into_owned()
    }
}

impl Command<'_> {
    /// Returns only when all its processes are gone, also after `stop`.
    pub async fn run(self, sandbox: &Sandbox, stop: &CancellationToken) -> Result<Finished> {
        let argv = ["/bin/sh", "-c", self.text].map(String::from).into();
        let launch = Launch { argv, confinement: self.confinement };
        let mut process = sandbox.spawn(launch.clone()).await?;
        drop(process.stdin.take());
        let (mut stdout, mut stderr) = (Capture::new(self.stdout_bytes), Capture::new(0));
        let (out, err) = (process.stdout.take(), process.stderr.take());
        let ending = {
            let drained = CancellationToken::new();
            let watch = async {
                let ending = tokio::select! {
                    status = process.wait() => status.map_err(Error::from).map(|status| match status.code() {
                        Some(code) => Ending::Exited(code),
                        None => Ending::Signalled(status.signal().unwrap_or_default()),
                    }),
                    () = tokio::time::sleep(self.timeout) => Ok(Ending::TimedOut),
                    () = stop.cancelled() => Err(Error::Stopped),
                };
                if !matches!(ending, Ok(Ending::Exited(_) | Ending::Signalled(_))) {
                    process.end().await;
                }
                let _ = tokio::time::timeout(DRAIN_PATIENCE, drained.cancelled()).await;
                ending
            };
            let drain = async {
                tokio::join!(stdout.fill(out), stderr.fill(err));
                drained.cancel();
                std::future::pending().await
            };
            tokio::select! { ending = watch => ending?, never = drain => never }
        };
        let (out, err) = (stdout.end(self.redactor), stderr.end(self.redactor));
        if let Some(log) = self.log {
            // The verdict does not depend on the log, so failing to write it is no error.
            let _ = append(log, &format!("$ {}\n{out}{err}[{ending}]\n\n", self.redactor.redact(self.text)));
        }
        let (cwd, failed) = (&launch.confinement.cwd, ending != Ending::Exited(0));
        if failed
            && rustix::fs::statvfs(cwd)
                .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES)
        {
            return Err(Error::DiskFull(cwd.clone()));
        }
        let blame = failed.then(|| sandbox.blame(&launch, &format!("{out}\n{err}"))).flatten();
        let short =
            |text: &str| tail(text.replace(&format!("{}/", cwd.display()), "").trim(), EXCERPT_BYTES).into_owned();
        let excerpt = format!("{}\n{}", short(&out), short(&err));
        Ok(Finished { ending, stdout: (!stdout.cut).then_some(stdout.bytes), excerpt, blame })
    }
}

fn append(log: &Path, text: &str) -> std::io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).open(log)?;
    if file.metadata()?.len() > MOST_LOG_BYTES {
        file.set_len(0)?;
        file.write_all(b"[earlier output was dropped]\n")?;
    }
    file.write_all(text.as_bytes())
}
