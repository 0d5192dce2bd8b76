//! Signing a browser in to the console.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};

use metacore_contracts::TaskId;
use metacore_engine::api::SignInLink;
use metacore_engine::{Home, Result};

use crate::cli::client::Client;
use crate::cli::output::{CYAN, Output, PLAIN, Text, note};
use crate::cli::{Exit, daemon};

pub async fn open(task: Option<TaskId>, print: bool, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    let mut link: SignInLink = client.post(&["sign-in-links"])?.send().await?;
    if let Some(task) = task {
        link.url += &format!("&task={}", client.task(task).await?.id);
    }
    if print || out.json {
        return out.print(&link, |link| Text::of(&link.url));
    }
    show(&link, &daemon::home()?.create()?).print();
    Ok(Exit::Success)
}

/// Opens the link in the user's browser if there is one, and says so.
pub fn show(link: &SignInLink, home: &Home) -> Text {
    let launched = browser().map(|browser| launch(&browser, &link.url, home));
    let lead = match launched {
        Some(Ok(())) => "Opening the console. If no page appears, use this link",
        Some(Err(error)) => {
            note(format_args!("the browser did not start: {error}"));
            "Open this link"
        }
        None => "Open this link",
    };
    let (mut text, minutes) = (Text::default(), link.expires_in_seconds / 60);
    text.line(PLAIN, format_args!("{lead}. It works once, within {minutes} minutes:")).line(CYAN, &link.url);
    text
}

/// With no desktop, `xdg-open` would spend the link on a browser in the terminal.
fn browser() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let desktop = || match cfg!(target_os = "macos") {
        true => Some("open".to_owned()),
        false => variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open".to_owned()),
    };
    variable("BROWSER").or_else(desktop)
}

/// Any process can read another's arguments, an agent too. So the link travels in a file that agents cannot read.
fn launch(browser: &str, url: &str, home: &Home) -> std::io::Result<()> {
    let path = home.root().join("open.html");
    let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    file.write_all(metacore_console::forwarding_page(url).as_bytes())?;
    let mut words = browser.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).arg(path).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn().map(drop)
}
