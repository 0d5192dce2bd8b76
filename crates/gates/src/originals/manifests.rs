//! Files that mix dependencies with runner settings: the base's settings, with the change's dependencies.

use std::collections::BTreeMap;

use metacore_contracts::text::normalise;
use metacore_core::judge::{Manifest, is_test_tool};
use serde_json::value::{RawValue, to_raw_value};
use toml::{Table, Value};

/// What the file should be when the base's tests run.
#[derive(Debug, PartialEq, Eq)]
pub enum Merged {
    AsChanged,
    AsOnBase,
    Text(String),
}

/// A side that does not exist is `None`.
pub fn merge(manifest: Manifest, before: Option<&str>, after: Option<&str>) -> Merged {
    let is_new = before.is_none();
    let (old, new) = (normalise(before.unwrap_or_default()), normalise(after.unwrap_or_default()));
    let merged = match manifest {
        // A package that is gone has no runner; the loss of its tests shows in the report.
        Manifest::Cargo | Manifest::PackageJson | Manifest::GoMod if after.is_none() => Some(Merged::AsChanged),
        Manifest::Cargo => tables(&old, &new, |old, new| cargo(old, new, is_new)),
        Manifest::Pyproject => tables(&old, &new, pyproject),
        Manifest::SetupCfg => Some(setup_cfg(&old, &new)),
        Manifest::PackageJson => package_json(if is_new { "{}" } else { &old }, &new, is_new),
        Manifest::GoMod => Some(go_mod(&old, &new)),
        // It is a program, so its `test` block cannot be taken apart from the rest.
        Manifest::ViteConfig => (!(old + &new).contains("test")).then_some(Merged::AsChanged),
    };
    merged.unwrap_or(Merged::AsOnBase)
}

fn tables(old: &str, new: &str, restore: impl Fn(&Table, &mut Table)) -> Option<Merged> {
    let (old, new): (Table, Table) = (old.parse().ok()?, new.parse().ok()?);
    let mut merged = new.clone();
    restore(&old, &mut merged);
    Some(if merged == new { Merged::AsChanged } else { Merged::Text(toml::to_string(&merged).ok()?) })
}

fn at<'a>(table: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(table, |table, key| table.get(*key)?.as_table())?.get(*last)
}

fn keys(table: &Table, path: &[&str]) -> Vec<String> {
    at(table, path).and_then(Value::as_table).map_or_default(|table| table.keys().cloned().collect())
}

/// Makes `new` agree with `old` at `path`.
fn restore(old: &Table, new: &mut Table, path: &[&str]) {
    let Some((last, parents)) = path.split_last().filter(|_| at(old, path) != at(new, path)) else { return };
    let parent =
        parents.iter().try_fold(new, |table, key| table.entry(*key).or_insert(Table::new().into()).as_table_mut());
    match (parent, at(old, path)) {
        (Some(parent), Some(value)) => parent.insert((*last).into(), value.clone()),
        (Some(parent), None) => parent.remove(*last),
        (None, _) => None,
    };
}

fn restore_all(old: &Table, new: &mut Table, paths: &str) {
    paths.split(' ').for_each(|path| restore(old, new, &path.split('.').collect::<Vec<_>>()));
}

fn cargo(old: &Table, new: &mut Table, is_new: bool) {
    const SETTINGS: &str = "lib.test lib.doctest lib.harness package.autotests profile.test profile.dev";
    restore(old, new, &["test"]);
    if is_new {
        return;
    }
    restore_all(old, new, SETTINGS);
    let old_programs = old.get("bin").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_table);
    for program in
        new.get_mut("bin").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_table_mut)
    {
        let old = old_programs.clone().find(|old| old.get("name") == program.get("name"));
        restore_all(old.unwrap_or(&Table::new()), program, "test harness");
    }
    // The base's tests need the libraries that they used, and not stand-ins of the same name.
    for name in keys(old, &["dev-dependencies"]) {
        let source = |key| at(new, &["dev-dependencies", &name, key]) != at(old, &["dev-dependencies", &name, key]);
        if at(new, &["dev-dependencies", &name]).is_none() || ["path", "git", "package"].into_iter().any(source) {
            restore(old, new, &["dev-dependencies", &name]);
        }
        keys(new, &["patch"]).iter().for_each(|registry| restore(old, new, &["patch", registry, &name]));
    }
}

fn pyproject(old: &Table, new: &mut Table) {
    const SETTINGS: &str =
        "tool.pytest tool.coverage tool.tox project.entry-points.pytest11 tool.poetry.plugins.pytest11";
    restore_all(old, new, SETTINGS);
    for name in keys(new, &["tool", "uv", "sources"]).iter().filter(|name| is_test_tool(name)) {
        restore(old, new, &["tool", "uv", "sources", name]);
    }
}

fn setup_cfg(old: &str, new: &str) -> Merged {
    let split = |text: &str| {
        let mut sections = vec![String::new()];
        for line in text.split_inclusive('\n') {
            if line.starts_with('[') {
                sections.push(String::new());
            }
            sections.last_mut().into_iter().for_each(|section| section.push_str(line));
        }
        let is_runners = |section: &String| {
            let name = section.lines().next().unwrap_or_default();
            ["pytest", "coverage:", "tox:", "testenv"].iter().any(|it| name.contains(it))
                || section.contains("pytest11")
        };
        sections.into_iter().map(|section| section.trim_end().to_owned()).partition::<Vec<_>, _>(is_runners)
    };
    let ((old_settings, _), (new_settings, rest)) = (split(old), split(new));
    if old_settings == new_settings {
        Merged::AsChanged
    } else {
        Merged::Text([rest, old_settings].concat().join("\n") + "\n")
    }
}

fn package_json(old: &str, new: &str, is_new: bool) -> Option<Merged> {
    const SETTINGS: [&str; 9] = ["scripts", "jest", "vitest", "mocha", "ava", "tap", "c8", "nyc", "babel"];
    const ON_INSTALL: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];
    const SOURCES: [&str; 5] = ["dependencies", "devDependencies", "optionalDependencies", "overrides", "resolutions"];
    // Values stay as they were written, because the order of the keys in `exports` has meaning.
    type Fields = BTreeMap<String, Box<RawValue>>;
    type Object = serde_json::Map<String, serde_json::Value>;
    let (old, mut new): (Fields, Fields) = (serde_json::from_str(old).ok()?, serde_json::from_str(new).ok()?);
    let value = |fields: &Fields, key: &str| serde_json::from_str::<serde_json::Value>(fields.get(key)?.get()).ok();
    let mut changed = false;
    for key in SETTINGS.into_iter().filter(|_| !is_new) {
        if value(&old, key) != value(&new, key) {
            changed = true;
            new.remove(key);
            new.extend(old.get_key_value(key).map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    for key in SOURCES.into_iter().chain(["scripts", "bin"]) {
        let object =
            |fields| value(fields, key).and_then(|it| serde_json::from_value::<Object>(it).ok()).unwrap_or_default();
        let (was, is) = (object(&old), object(&new));
        let stands_in = |name: &str, source: &serde_json::Value| match key {
            "scripts" => ON_INSTALL.contains(&name),
            "bin" => is_test_tool(name),
            _ => is_test_tool(name) && source.as_str().is_none_or(|source| source.contains([':', '/'])),
        };
        let original = |(name, source): (&String, &serde_json::Value)| {
            Some((name.clone(), if stands_in(name, source) { was.get(name)? } else { source }.clone()))
        };
        let merged: Object = is.iter().filter_map(original).collect();
        if merged != is {
            changed = true;
            new.insert(key.into(), to_raw_value(&merged).ok()?);
        }
    }
    Some(if changed { Merged::Text(serde_json::to_string(&new).ok()?) } else { Merged::AsChanged })
}

fn go_mod(old: &str, new: &str) -> Merged {
    let stands_in = |line: &&str| {
        let replaced = line.split_once("=>").map(|(module, _)| module);
        replaced.is_some_and(|module| module.split([' ', '\t', '"']).any(is_test_tool)) && !old.contains(line.trim())
    };
    let (dropped, kept): (Vec<&str>, Vec<&str>) = new.split_inclusive('\n').partition(stands_in);
    if dropped.is_empty() { Merged::AsChanged } else { Merged::Text(kept.concat()) }
}
