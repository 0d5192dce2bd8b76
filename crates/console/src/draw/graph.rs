//! A map as a graph, and the path that a task took over it.
//!
//! Nodes stand in one column, nearest to the start first. An edge to the next one goes straight down; any other goes
//! round, forward on the right and back on the left. So no edge crosses a node, and any map fits a phone. An edge
//! from a node to itself is a note in that node.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Html, html};
use metacore_contracts::text;
use metacore_core::dispatch::{Ending, Step};
use metacore_core::map::{DONE, Map, NEEDS_ORCHESTRATOR, Node, REVIEW};
use metacore_core::reroute::Reroute;
use metacore_core::view::TaskView;

const WIDTH: usize = 176;
const HEIGHT: usize = 46;
const PITCH: usize = HEIGHT + 28;
/// How far from the nodes the nearest way round runs, which leaves room for its label.
const DETOUR: usize = 40;
const LANE: usize = 7;
const MAX_LANES: usize = 4;
const MAX_NAME_BYTES: usize = 19;
const MAX_NOTE_BYTES: usize = 29;
const MAX_LABEL_BYTES: usize = 7;

/// What a task did on one map.
#[derive(Default)]
pub struct Walk<'a> {
    visits: BTreeMap<&'a str, usize>,
    edges: BTreeSet<(&'a str, &'a str)>,
    here: Option<&'a str>,
}

pub struct Leg<'a> {
    pub map: &'a str,
    /// What brought the task here, unless it began here.
    pub reroute: Option<&'a Reroute>,
    pub walk: Walk<'a>,
}

/// The task's path, cut at each reroute.
pub fn legs(task: &TaskView) -> Vec<Leg<'_>> {
    fn seat(step: &Step) -> Option<(&str, &str)> {
        step.seat.split_once('/')
    }
    let is_reroute = |step: &Step| matches!(step.ending, Some(Ending::Rerouted(_)));
    // Paired from the end, because a long path has lost its oldest steps.
    let mut reroutes = task.reroutes.iter().filter(|reroute| !reroute.draft).rev();
    let legs = task.path.rsplit(is_reroute).map(|steps| {
        let (reroute, mut walk) = (reroutes.next(), Walk::default());
        for (step, (_, node)) in steps.iter().filter_map(|step| Some((step, seat(step)?))) {
            *walk.visits.entry(node).or_default() += 1;
            if let Some(Ending::Moved(to)) = &step.ending {
                *walk.visits.entry(to).or_default() += usize::from([REVIEW, NEEDS_ORCHESTRATOR].contains(&&**to));
                walk.edges.insert((node, to));
            }
            walk.here = (task.dispatch == Some(step.dispatch)).then_some(node);
        }
        let walked = steps.iter().find_map(seat).map(|(map, _)| map);
        Leg { map: walked.or(reroute.map(|reroute| &*reroute.map)).unwrap_or(&task.map), reroute, walk }
    });
    legs.collect::<Vec<_>>().into_iter().rev().collect()
}

struct Edge {
    from: usize,
    to: usize,
    /// The decisions that take it.
    label: String,
    is_taken: bool,
}

pub fn draw(map: &Map, walk: &Walk) -> Html {
    let nodes = map.walk();
    let is_used = |exit: &&str| nodes.iter().any(|(_, node)| node.edges().iter().any(|(_, to)| to == exit));
    let exits = [REVIEW, NEEDS_ORCHESTRATOR].into_iter().filter(is_used).map(|exit| (exit, None));
    let boxes: Vec<(&str, Option<&Node>)> =
        nodes.iter().map(|(name, node)| (*name, Some(*node))).chain(exits).collect();
    let rows: BTreeMap<&str, usize> = boxes.iter().enumerate().map(|(row, (name, _))| (*name, row)).collect();

    let mut edges = Vec::new();
    for (from, (name, node)) in nodes.iter().enumerate() {
        let mut decisions = BTreeMap::<&str, Vec<&str>>::new();
        for (decision, to) in node.edges().into_iter().filter(|(_, to)| to != name) {
            decisions.entry(to).or_default().push(decision);
        }
        edges.extend(decisions.into_iter().filter_map(|(to, decisions)| {
            let label = if decisions == [DONE] { String::new() } else { decisions.join(", ") };
            Some(Edge { from, to: *rows.get(to)?, label, is_taken: walk.edges.contains(&(name, to)) })
        }));
    }
    let margin = DETOUR + LANE * MAX_LANES;
    let (width, height) = (WIDTH + 2 * margin, boxes.len() * PITCH - (PITCH - HEIGHT) + 4);
    let told = edges.iter().map(|edge| {
        format!("{} to {}{}", boxes[edge.from].0, boxes[edge.to].0, if edge.is_taken { " (taken)" } else { "" })
    });
    html! {
        svg .graph .walked[!walk.visits.is_empty()] viewBox={ "-" (margin) " -2 " (width) " " (height) } width=(width)
            role="img" aria-label={ "Map " (map.name) ": " (text::list(told, 50)) } {
            @for (number, edge) in edges.iter().enumerate() { (arrow(edge, &edges[..number])) }
            @for (row, (name, node)) in boxes.iter().enumerate() { (draw_node(map, walk, row, name, *node)) }
        }
    }
}

/// It keeps clear of the last few `earlier` edges on its side: by its lane, and by its slot on a node that they share.
fn arrow(Edge { from, to, label, is_taken }: &Edge, earlier: &[Edge]) -> Html {
    let same_side = |other: &&Edge| other.to != other.from + 1 && (other.to > other.from) == (to > from);
    let lane = earlier.iter().filter(same_side).count() % MAX_LANES;
    let slot = earlier.iter().filter(same_side).filter(|other| other.from == *from).count();
    let (middle, bottom) = (WIDTH / 2, from * PITCH + HEIGHT);
    let (leaves, arrives, reach) = (bottom - 6 - slot % 2 * 14, to * PITCH + 9, DETOUR + lane * LANE);
    let (path, x, y, anchor) = if *to == from + 1 {
        (format!("M{middle} {bottom}V{}m-4-5l4 5 4-5", to * PITCH - 1), middle as isize + 8, bottom + 17, "start")
    } else if to > from {
        let path = format!("M{WIDTH} {leaves}h{reach}V{arrives}H{}m5-4l-5 4 5 4", WIDTH + 1);
        (path, WIDTH as isize + 5, leaves - 4, "start")
    } else {
        (format!("M0 {leaves}h-{reach}V{arrives}H-1m-5-4l5 4-5 4"), -5, leaves - 4, "end")
    };
    html! {
        g .edge .taken[*is_taken] {
            path d=(path) {}
            text x=(x) y=(y) text-anchor=(anchor) { title { (label) } (text::clip(label, MAX_LABEL_BYTES)) }
        }
    }
}

/// An exit has no `node`.
fn draw_node(map: &Map, walk: &Walk, row: usize, name: &str, node: Option<&Node>) -> Html {
    let notes = node.into_iter().flat_map(|node| {
        let notes = [
            node.edges().iter().find(|(_, to)| *to == name).map(|(decision, _)| format!("↻ {decision}")),
            (node.agent != name).then(|| node.agent.clone()),
            (!node.gates.is_empty()).then(|| format!("gate: {}", node.gates.join(", "))),
            (!node.writes()).then(|| "reads only".to_owned()),
            map.entries.iter().any(|entry| entry == name).then(|| "entry".to_owned()),
        ];
        notes.into_iter().flatten()
    });
    let (note, visits) = (notes.collect::<Vec<_>>().join(" · "), walk.visits.get(name).copied().unwrap_or_default());
    html! {
        g .node .exit[node.is_none()] .taken[visits > 0] .here[walk.here == Some(name)]
            transform={ "translate(0 " (row * PITCH) ")" } {
            title { (name) " " (note) }
            rect width=(WIDTH) height=(HEIGHT) rx=(if node.is_some() { 7 } else { HEIGHT / 2 }) {}
            text .name x=(WIDTH / 2) y=(if note.is_empty() { 27 } else { 20 }) {
                (text::clip(name, MAX_NAME_BYTES)) @if visits > 1 { " ×" (visits) }
            }
            text x=(WIDTH / 2) y="35" { (text::clip(&note, MAX_NOTE_BYTES)) }
        }
    }
}
