//! Just enough HTTP, on loopback: a client of the hub, and a server for the hub to call.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::steps::{parse, word};
use crate::support::Hub;

pub struct Client {
    address: String,
    headers: Vec<String>,
}

impl Hub {
    /// A client of the running daemon, with no token.
    pub fn stranger(&self) -> Client {
        Client { address: word(&self.json(&["status"])["url"]).replace("http://", ""), headers: Vec::new() }
    }

    pub fn client(&self, role: &str) -> Client {
        let token = self.token(role);
        self.stranger().with_token(&token)
    }
}

impl Client {
    pub fn with(&self, header: &str) -> Self {
        Self { address: self.address.clone(), headers: [&self.headers[..], &[header.to_owned()]].concat() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with(&format!("Authorization: Bearer {token}"))
    }

    /// The status, and the body as it arrives. `line` is the method and the path.
    pub fn open(&self, line: &str, body: &str) -> (u16, impl BufRead + use<>) {
        let (status, _, body) = self.send(line, body);
        (status, body)
    }

    /// The status, the headers and the whole body.
    pub fn exchange(&self, line: &str, body: &str) -> (u16, BTreeMap<String, String>, String) {
        let (status, headers, body) = self.send(line, body);
        (status, headers, std::io::read_to_string(body).unwrap())
    }

    fn send(&self, line: &str, body: &str) -> (u16, BTreeMap<String, String>, BufReader<TcpStream>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let headers: String = self.headers.iter().map(|header| format!("{header}\r\n")).collect();
        // In HTTP/1.0 a body is not cut into chunks, and ends with the connection.
        let head = format!("{line} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n", self.address, body.len());
        stream.write_all(format!("{head}{headers}\r\n{body}").as_bytes()).unwrap();
        let mut reply = BufReader::new(stream);
        let (first, headers) = read_head(&mut reply);
        (first.split(' ').nth(1).unwrap().parse().unwrap(), headers, reply)
    }

    #[track_caller]
    pub fn call(&self, line: &str, body: impl ToString) -> (u16, Value) {
        let (status, reply) = self.open(line, &body.to_string());
        (status, parse(&std::io::read_to_string(reply).unwrap()))
    }
}

/// The first line, and the headers by their names in lower case.
fn read_head(message: &mut impl BufRead) -> (String, BTreeMap<String, String>) {
    let mut lines = message.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    (lines.next().unwrap_or_default(), lines.filter_map(header).collect())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Server {
    pub url: String,
    heard: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` is given the number of earlier requests, and returns a status and a body.
    pub fn start(answer: impl Fn(usize) -> (u16, Value) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), heard: Arc::default() };
        let heard = server.heard.clone();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().enumerate() {
                let mut stream = BufReader::new(stream.unwrap());
                let headers = read_head(&mut stream).1;
                let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
                let body = std::io::read_to_string((&mut stream).take(length)).unwrap();
                heard.lock().unwrap().push(Request { headers, body });
                let (status, body) = answer(number);
                let head = format!("HTTP/1.0 {status} \r\nContent-Type: application/json\r\n\r\n");
                _ = stream.get_mut().write_all(format!("{head}{body}").as_bytes());
            }
        });
        server
    }

    pub fn heard(&self) -> Vec<Request> {
        self.heard.lock().unwrap().clone()
    }
}
