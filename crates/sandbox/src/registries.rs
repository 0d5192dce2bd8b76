//! Copies of the user's registry settings for a private home.
//!
//! Tokens and passwords are left out, since one that can install can usually publish too. So are folders for
//! caches and build output. A file that the operator lists under `[sandbox] read` keeps its credentials.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::access::{Access, resolve};
use crate::environment::{is_allowed, names_output};
use crate::policy::Policy;
use crate::redact::{looks_secret, without_url_passwords};
use crate::{Confinement, Env, Options, write_untrusted};

const GIT_CONFIG: &str = "[user]\n\tname = MetaCore agent\n\temail = agent@metacore.invalid\n";
const CARGO_CONFIG: &str = ".cargo/config.toml";

#[derive(Clone, Copy)]
enum Format {
    Toml,
    /// `key = value` lines.
    Ini,
    /// `NAME=value` lines that stand for environment variables.
    Variables,
}

/// Where the copy goes, which is also the file's usual place; its other place; and a variable that names it.
const FILES: [(&str, Option<&str>, Option<&str>, Format); 8] = [
    (CARGO_CONFIG, Some(".cargo/config"), None, Format::Toml),
    (".cargo/credentials.toml", Some(".cargo/credentials"), None, Format::Toml),
    (".npmrc", None, Some("NPM_CONFIG_USERCONFIG"), Format::Ini),
    (".config/pip/pip.conf", Some(".pip/pip.conf"), Some("PIP_CONFIG_FILE"), Format::Ini),
    (".config/uv/uv.toml", None, Some("UV_CONFIG_FILE"), Format::Toml),
    (".config/pypoetry/config.toml", None, None, Format::Toml),
    (".config/go/env", None, Some("GOENV"), Format::Variables),
    (".tool-versions", None, None, Format::Ini),
];

pub struct Copy {
    pub source: PathBuf,
    /// Whether credentials were left out.
    pub withheld: bool,
    place: &'static str,
    text: String,
    /// The full keys of the output folders and compiler wrappers that were left out.
    dropped: Vec<String>,
}

pub fn copies(options: &Options, toolchain: &Env) -> Vec<Copy> {
    let variable = |name: &str| toolchain.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1);
    let users = |place: &str| {
        let moved = [(".cargo/", "CARGO_HOME"), (".config/", "XDG_CONFIG_HOME")]
            .iter()
            .find_map(|(folder, name)| Some(Path::new(variable(name)?).join(place.strip_prefix(folder)?)));
        moved.or_else(|| Some(options.user_home.as_ref()?.join(place)))
    };
    let copy = |(place, other, name, format): (&'static str, Option<&str>, Option<&str>, Format)| {
        let sources = [name.and_then(variable).map(PathBuf::from), users(place), other.and_then(users)];
        let source = sources.into_iter().flatten().find(|path| path.is_absolute() && path.is_file())?;
        let real = resolve(&source);
        let trusted = options.read.iter().filter_map(|path| options.expand(path)).any(|path| resolve(&path) == real);
        let text = fs::read_to_string(&source).ok()?;
        let mut filter = Filter { trusted, withheld: false, dropped: Vec::new() };
        let text = filter.apply(&text, format)?;
        Some(Copy { source, place, text, withheld: filter.withheld, dropped: filter.dropped })
    };
    FILES.into_iter().filter_map(copy).collect()
}

/// Fills the private home, and hides the originals that hold credentials.
pub fn install(copies: &[Copy], confinement: &Confinement, policy: &mut Policy, env: &mut Env) -> io::Result<()> {
    write_untrusted(&confinement.home, Path::new(".gitconfig"), GIT_CONFIG.as_bytes())?;
    for copy in copies {
        write_untrusted(&confinement.home, Path::new(copy.place), copy.text.as_bytes())?;
        if copy.withheld {
            policy.map.mark(resolve(&copy.source), Access::Hidden);
        } else if copy.place == CARGO_CONFIG {
            // Cargo finds the original too when the checkout lies below it. Variables win over it.
            policy.grant(&copy.source, Access::Read);
            let target = confinement.cwd.join("target").to_string_lossy().into_owned();
            for key in &copy.dropped {
                match key.as_str() {
                    "build.target-dir" => env.insert("CARGO_TARGET_DIR".into(), target.clone()),
                    "build.build-dir" => env.insert("CARGO_BUILD_BUILD_DIR".into(), target.clone()),
                    "build.rustc-wrapper" => env.insert("RUSTC_WRAPPER".into(), String::new()),
                    _ => None,
                };
            }
        }
    }
    Ok(())
}

struct Filter {
    trusted: bool,
    withheld: bool,
    dropped: Vec<String>,
}

impl Filter {
    fn apply(&mut self, text: &str, format: Format) -> Option<String> {
        if let Format::Toml = format {
            let mut table = text.parse().ok()?;
            self.table("", &mut table);
            return toml::to_string(&table).ok();
        }
        let mut kept = String::new();
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            // An npm key may start with the registry that it is for: `//host/:_authToken`.
            let key = line.split_once('=').and_then(|(key, _)| key.trim().rsplit(':').next());
            let keep = match format {
                Format::Variables => key.is_some_and(is_allowed),
                _ => key.is_none_or(|key| !names_output(key) && self.may_show(key)),
            };
            if keep {
                kept += &self.text(line);
                kept.push('\n');
            }
        }
        Some(kept)
    }

    fn table(&mut self, at: &str, table: &mut toml::Table) {
        table.retain(|key, value| {
            // A wrapper such as sccache compiles in a server outside the sandbox, into a shared cache.
            if key.ends_with("-dir") || key == "rustc-wrapper" {
                self.dropped.push(format!("{at}{key}"));
                return false;
            }
            self.value(&format!("{at}{key}."), value);
            self.may_show(key)
        });
    }

    fn value(&mut self, at: &str, value: &mut toml::Value) {
        match value {
            toml::Value::String(text) => *text = self.text(text),
            toml::Value::Array(values) => values.iter_mut().for_each(|value| self.value(at, value)),
            toml::Value::Table(table) => self.table(at, table),
            _ => {}
        }
    }

    fn may_show(&mut self, key: &str) -> bool {
        let withhold = !self.trusted && looks_secret(key);
        self.withheld |= withhold;
        !withhold
    }

    fn text(&mut self, text: &str) -> String {
        let shown = if self.trusted { text.into() } else { without_url_passwords(text) };
        self.withheld |= shown != text;
        shown.into_owned()
    }
}
