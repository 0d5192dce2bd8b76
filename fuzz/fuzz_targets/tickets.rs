//! A ticket gives the same task however it was saved, and the hub finds the same checks in it as the CLI.

#![no_main]

use metacore_core::ticket::{self, Ticket};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let read = |text: &str| Ticket::read("ticket", text).ok().map(|it| (it.files, it.map, it.checks));
    if let Ok(ticket) = Ticket::read("ticket", text) {
        assert_eq!(ticket::checks("ticket", &ticket.prompt).unwrap(), ticket.checks);
        assert!(metacore_core::ticket::hidden(&ticket.prompt).all(|hidden| !hidden.is_empty()));
        assert!(!metacore_core::task::title(&ticket.prompt).contains(char::is_control));
    }
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), read(text));
    }
});
