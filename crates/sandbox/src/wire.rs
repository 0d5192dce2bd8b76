//! What the hub and a shim say to each other, as JSON lines on the socket that is the shim's standard input.
//!
//! The hub sends the program's standard input, then a [`Plan`]. After that it only ever closes the socket, which
//! its death does too, and which ends the tree. Nothing goes by argument or variable: other processes can read
//! arguments, and a variable such as `LD_LIBRARY_PATH` would act on the unconfined shim.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::Env;
use crate::access::AccessMap;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
    pub records: PathBuf,
    /// None when the sandbox is off.
    pub access: Option<AccessMap>,
    /// None where the system gives a tree no mount namespace.
    pub mounts: Option<Mounts>,
}

#[derive(Serialize, Deserialize)]
pub struct Mounts {
    /// The temp folder, and the short name in `/dev/shm` that it also gets.
    pub short_tmp: Option<(PathBuf, PathBuf)>,
    /// Folders in which not even a mode or a timestamp may change.
    pub frozen: Vec<PathBuf>,
    /// Files that read as empty.
    pub blank: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started,
    NotFound,
    NotStarted { cause: String },
    Ended { wait_status: i32, cpu: Duration },
    Survivors,
}

pub struct Channel {
    socket: BufReader<UnixStream>,
    line: Vec<u8>,
}

impl Channel {
    pub fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket: BufReader::new(UnixStream::from_std(socket)?), line: Vec::new() })
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.socket.write_all(&line).await
    }

    /// None once the other side has closed. Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.socket.read_until(b'\n', &mut self.line).await.ok()?;
        serde_json::from_slice(&std::mem::take(&mut self.line)).ok()
    }

    /// Reports can still be received.
    pub fn close(&self) {
        // It fails only when the other side has gone already.
        let _ = rustix::net::shutdown(self.socket.get_ref(), rustix::net::Shutdown::Write);
    }
}

pub fn send_descriptor(socket: impl AsFd, descriptor: BorrowedFd<'_>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [descriptor];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(b"\n")], &mut rights, SendFlags::empty())?;
    Ok(())
}

pub fn receive_descriptor(socket: impl AsFd) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
    let descriptor = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let descriptor = descriptor.ok_or(io::ErrorKind::UnexpectedEof)?;
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(descriptor)
}
