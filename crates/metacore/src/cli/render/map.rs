//! Maps, drawn.

use metacore_core::map::{Map, NEEDS_ORCHESTRATOR, Next, Node, REVIEW};

use crate::cli::output::{BOLD, CYAN, DIM, PLAIN, Text};

fn facts(node: &Node) -> Vec<String> {
    let files = node
        .files
        .as_ref()
        .map(|files| if files.is_empty() { "changes nothing".into() } else { format!("files: {}", files.join(" ")) });
    let gates = (!node.gates.is_empty()).then(|| format!("gates: {}", node.gates.join(", ")));
    [Some(format!("agent: {}", node.agent)), gates, files].into_iter().flatten().collect()
}

pub fn drawing(map: &Map) -> Text {
    let mut text = Text::default();
    text.put(BOLD, &map.name).line(PLAIN, format_args!("  {}", map.fits.trim()));
    for (name, node) in map.walk() {
        let marks = [
            (name == map.start, "start"),
            (map.entries.iter().any(|e| e == name), "entry"),
            (map.rework.as_deref() == Some(name), "rework"),
        ];
        let marks: String = marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| format!("  [{mark}]")).collect();
        text.put(BOLD, format_args!("\n● {name}")).line(CYAN, marks);
        facts(node).iter().for_each(|fact| _ = text.put(PLAIN, "│   ").line(DIM, fact));
        let edges = node.edges();
        for (n, (decision, to)) in edges.iter().enumerate() {
            let label = if matches!(node.next, Next::Always(_)) { String::new() } else { format!(" {decision} ") };
            text.line(PLAIN, format_args!("{}─{label}─▶ {to}", if n + 1 == edges.len() { '└' } else { '├' }));
        }
    }
    text
}

pub fn mermaid(map: &Map) -> String {
    // Nodes get ids of our own, and every other character goes as an entity, so that no name is read as syntax.
    let label = |words: &str| -> String {
        let letter = |c: char| {
            if c.is_alphanumeric() || " -_:,./".contains(c) { c.to_string() } else { format!("#{};", c as u32) }
        };
        words.chars().map(letter).collect()
    };
    let ids: std::collections::BTreeMap<&str, usize> = map.nodes.keys().map(String::as_str).zip(0..).collect();
    let id = |name: &str| match name {
        REVIEW => format!("review([{REVIEW}])"),
        NEEDS_ORCHESTRATOR => format!("held([{NEEDS_ORCHESTRATOR}])"),
        node => format!("n{}", ids[node]),
    };
    let mut lines = vec!["flowchart TD".to_owned(), format!("    begin((start)) --> {}", id(&map.start))];
    for (name, node) in &map.nodes {
        let facts: String = facts(node).iter().map(|fact| format!("<br>{}", label(fact))).collect();
        lines.push(format!("    {}[\"{}{facts}\"]", id(name), label(name)));
        for (decision, to) in node.edges() {
            let decision =
                if matches!(node.next, Next::Always(_)) { String::new() } else { format!("|\"{}\"|", label(decision)) };
            lines.push(format!("    {} -->{decision} {}", id(name), id(to)));
        }
    }
    lines.extend(map.entries.iter().map(|entry| format!("    reroute((reroute)) -.-> {}", id(entry))));
    lines.join("\n")
}
