//! A piece of network on loopback, which a test can cut and mend.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[derive(Default)]
pub struct Faults {
    pub is_cut: AtomicBool,
    /// The next append arrives, and the connection breaks before its answer does.
    pub loses_an_answer: AtomicBool,
}

pub struct Relay {
    pub port: u16,
    pub faults: Arc<Faults>,
}

fn pump(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut bytes)
            && passes(&bytes[..length])
            && to.write_all(&bytes[..length]).is_ok()
        {}
        _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), faults: Arc::default() };
        let faults = relay.faults.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (up, down, is_deaf) = (faults.clone(), faults.clone(), Arc::new(AtomicBool::new(false)));
                let deafen = is_deaf.clone();
                pump(client.try_clone().unwrap(), server.try_clone().unwrap(), move |bytes| {
                    let is_append = bytes.windows(11).any(|word| word == b"\"submitted\"");
                    deafen.fetch_or(is_append && up.loses_an_answer.swap(false, SeqCst), SeqCst);
                    !up.is_cut.load(SeqCst)
                });
                pump(server, client, move |_| !is_deaf.load(SeqCst) && !down.is_cut.load(SeqCst));
            }
        });
        relay
    }
}
