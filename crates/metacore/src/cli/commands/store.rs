//! Moving a hub to PostgreSQL.

use metacore_contracts::settings::Settings;
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::output::{Output, Text};
use crate::cli::{Exit, daemon};

pub async fn migrate(url: Option<String>, out: Output) -> Result<Exit> {
    let home = daemon::own_home("move the store")?.create()?;
    let (lock, file) = (home.lock()?, home.config().display().to_string());
    let (url, config) = match (home.settings()?.store, url) {
        (Some(set), Some(given)) if set != given => {
            return Err(
                Error::invalid(format!("{file} names another `store`")).hint("leave the URL out, or change it there")
            );
        }
        (Some(set), _) => (set, None),
        (None, Some(given)) => {
            let before = daemon::config_text(&home)?;
            let line = toml::to_string(&json!({"store": given})).map_err(Error::invalid)?;
            let config = line + before.trim_start_matches('\u{feff}');
            Settings::read("the URL", &config)?;
            (given, Some(config))
        }
        (None, None) => {
            return Err(Error::invalid("no database is named").hint(format!("give its URL, or set `store` in {file}")));
        }
    };
    let head = home.migrate_store(&lock, &url)?;
    config.map_or(Ok(()), |config| std::fs::write(home.config(), config))?;
    drop(lock);
    // This node alone has the hub's unmerged work, and passes it on as it starts.
    daemon::find_or_start(&home).await?;
    out.print(&head, |head| {
        Text::of(format_args!(
            "Moved {} entries to PostgreSQL, with the chain whole. Other nodes can start now.",
            head.seq
        ))
    })
}
