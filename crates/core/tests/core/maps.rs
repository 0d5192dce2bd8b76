//! The catalog, and a validator that points at the line and suggests the fix.

use std::assert_matches;

use metacore_contracts::rules::Rules;
use metacore_core::{Refusal, Rulebook, map};

use crate::world::*;

const VALID: &str = "\
name: careful
fits: Anything.
start: write
entries: [write]
nodes:
  write:
    agent: implementer
    gates: [tests]
    next: audit
  audit:
    agent: change-auditor
    files: []
    next:
      pass: review
      fail: needs-orchestrator
";

fn catalog(files: &[(&str, &str)]) -> Rulebook {
    let files: Vec<_> =
        files.iter().map(|(file, text)| (format!(".metacore/{file}"), text.as_bytes().into())).collect();
    Rulebook::new(Rules::default(), &files)
}

/// `VALID`, with `right` replaced by `wrong`, must first be faulted at `line` with these words.
#[track_caller]
fn assert_fault(right: &str, wrong: &str, line: usize, words: &[&str]) {
    let problems = catalog(&[]).read_map("m.yaml", VALID.replace(right, wrong).as_bytes()).unwrap_err();
    assert_says(&problems[0], &[&[&*format!("m.yaml:{line}: ")], words].concat());
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_key() {
    assert_fault("entries:", "entrys:", 4, &["unknown key `entrys`", "did you mean `entries`?"]);
    assert_fault("gates:", "gate:", 8, &["unknown key `gate`", "did you mean `gates`?"]);
}

#[test]
fn an_unknown_node_gets_its_line_and_the_nearest_node() {
    assert_fault("start: write", "start: wirte", 3, &["`wirte`", "did you mean `write`?"]);
    assert_fault("fits: Anything.", "rework: wirte", 2, &["`wirte`", "did you mean `write`?"]);
}

#[test]
fn an_unknown_agent_gets_its_line_and_the_nearest_agent() {
    let hints = ["did you mean `implementer`?", ".metacore/agents/implementor.md"];
    assert_fault("implementer", "implementor", 7, &hints);
}

#[test]
fn an_unknown_gate_gets_its_line_and_the_nearest_gate() {
    assert_fault("[tests]", "[tets]", 8, &["unknown gate `tets`", "did you mean `tests`?"]);
}

#[test]
fn an_unknown_edge_target_gets_its_line_and_the_nearest_target() {
    assert_fault("next: audit", "next: audti", 9, &["`audti`", "did you mean `audit`?"]);
    assert_fault("pass: review", "pass: reveiw", 14, &["`reveiw`", "did you mean `review`?"]);
}

#[test]
fn an_unreachable_node_is_named() {
    assert_fault("next: audit", "next: review", 10, &["`audit` is unreachable", "lead an edge to it"]);
}

#[test]
fn a_map_with_no_way_to_review_is_refused() {
    assert_fault("pass: review", "pass: write", 9, &["no way from node `write` to `review`", "`next: review`"]);
}

#[test]
fn an_entry_must_exist_and_have_a_gate_or_lead_to_review() {
    assert_fault("[write]", "[wirte]", 4, &["`wirte`", "did you mean `write`?"]);
    assert_fault("[tests]", "[]", 4, &["entry `write` neither has a gate nor leads to `review`", "give it `gates`"]);
    assert!(catalog(&[]).read_map("m.yaml", VALID.replace("[write]", "[audit]").as_bytes()).is_ok());
}

#[test]
fn what_belongs_to_the_hub_cannot_be_used_in_a_map() {
    assert_fault("[tests]", "[reroute]", 8, &["the router's alone"]);
    assert_fault("implementer", "map-router", 7, &["outside any map"]);
    assert_fault("fail:", "Blocked:", 15, &["`Blocked` already has a meaning"]);
    assert_fault("audit\n  audit:", "review\n  review:", 10, &["`review` is an exit"]);
}

#[test]
fn bad_files_bad_yaml_and_a_rework_node_that_cannot_write_get_their_lines() {
    assert_fault("files: []", "files: [../up]", 12, &["`../up`"]);
    assert_fault("Anything.", "a: b", 2, &["not valid YAML"]);
    assert_fault("fits: Anything.", "rework: audit", 2, &["`audit` may change no file"]);
}

#[test]
fn the_rework_node_may_begin_a_path_of_its_own_which_must_lead_to_review() {
    let path = "  mend: {agent: implementer, next: look}\n  look: {agent: implementer, next: review}\nrework: mend";
    assert_eq!(catalog(&[]).read_map("m.yaml", format!("{VALID}{path}").as_bytes()).err(), None);

    let dead_end = "  mend: {agent: implementer, next: needs-orchestrator}\nrework: mend";
    let problems = catalog(&[]).read_map("m.yaml", format!("{VALID}{dead_end}").as_bytes()).unwrap_err();
    assert_says(&problems[0], &["no way from node `mend` to `review`"]);
}

#[test]
fn a_map_reads_the_same_with_crlf_a_bom_and_blank_lines() {
    let (book, saved) = (catalog(&[]), |text: &str| format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")));
    let plain = book.read_map("m.yaml", VALID.as_bytes()).unwrap();
    assert_eq!(book.read_map("m.yaml", saved(VALID).as_bytes()), Ok(plain));
    let typo = saved(&VALID.replace("[tests]", "[tets]"));
    assert_eq!(book.read_map("m.yaml", typo.as_bytes()).unwrap_err()[0].line, Some(16));
}

#[test]
fn a_broken_map_or_agent_does_not_stop_the_others() {
    let needs_the_agent = VALID.replace("careful", "needy").replace("implementer", "mute");
    let book = catalog(&[
        ("maps/broken.yaml", "nodes: ["),
        ("maps/careful.yml", VALID),
        ("maps/needy.yaml", &needs_the_agent),
        ("agents/mute.md", "\n"),
    ]);
    assert_says(book.map("broken").unwrap_err(), &["does not load", ".metacore/maps/broken.yaml"]);
    assert_says(book.map("needy").unwrap_err(), &["mute.md: it has no prompt"]);
    assert!(book.map("careful").is_ok() && book.map("direct").is_ok());
}

#[test]
fn the_targets_map_wins_over_the_built_in_even_when_it_is_broken() {
    let own = VALID.replace("careful", "tdd");
    assert_eq!(catalog(&[("maps/tdd.yaml", &own)]).map("tdd").unwrap().start, "write");
    assert_matches!(catalog(&[("maps/tdd.yaml", "start: x")]).map("tdd"), Err(Refusal::BrokenMap { .. }));
}

#[test]
fn a_map_may_use_the_repos_own_agents_and_gates() {
    let world = World::with_files(&[
        (".metacore/config.toml", "[gates.lint]\nrun = 'lint'"),
        (".metacore/agents/poet.md", "Rhyme."),
        (".metacore/maps/careful.yaml", &VALID.replace("implementer", "poet").replace("[tests]", "[lint]")),
    ]);
    assert_eq!(world.rulebook.node("careful", "write").unwrap().gates, ["lint"]);
}

#[test]
fn every_built_in_map_loads_and_has_fits_and_entries() {
    let book = catalog(&[]);
    assert_eq!(book.map_names(), ["bugfix", "direct", "guard", "tdd"]);
    for (name, _) in map::BUILT_IN {
        let map = book.map(name).unwrap();
        assert!(map.name == name && !map.fits.trim().is_empty() && !map.entries.is_empty(), "{name}");
    }
    assert_eq!(book.map(map::DEFAULT).unwrap().nodes.len(), 1);
}
