//! Checking the tasks that an arbiter proposes for a goal.

use std::collections::BTreeSet;

use metacore_contracts::plan::Proposal;
use metacore_contracts::{Scope, text};

use crate::{Refusal, Rulebook, ticket};

/// The proposals in an order in which they can be submitted: each after those that it waits for.
pub fn check(mut proposals: Vec<Proposal>, rulebook: &Rulebook) -> Result<Vec<Proposal>, Refusal> {
    let mut keys = BTreeSet::new();
    for proposal in &proposals {
        let refuse = |why: &dyn std::fmt::Display| Refusal::BadPlan(format!("task `{}`: {why}", proposal.key));
        if !keys.insert(proposal.key.clone()) {
            return Err(refuse(&"another task has the same key"));
        } else if proposal.prompt.trim().is_empty() || proposal.files.is_empty() {
            return Err(refuse(&"it needs a prompt and a scope"));
        } else if let Some(unknown) =
            proposal.after.iter().find(|key| !proposals.iter().any(|other| other.key == **key))
        {
            return Err(refuse(&format_args!("it waits for `{unknown}`, which is not in the plan")));
        }
        Scope::new(&proposal.files).map_err(|bad| refuse(&bad))?;
        rulebook.map(&proposal.map).map_err(|refusal| refuse(&refusal))?;
        ticket::checks("its prompt", &proposal.prompt).map_err(|problem| refuse(&problem))?;
    }
    let mut ordered: Vec<Proposal> = Vec::new();
    while let Some(ready) = proposals.iter().position(|next| next.after.iter().all(|key| !keys.contains(key))) {
        keys.remove(&proposals[ready].key);
        ordered.push(proposals.remove(ready));
    }
    if keys.is_empty() {
        Ok(ordered)
    } else {
        Err(Refusal::BadPlan(format!("these tasks wait for each other: {}", text::list(keys, 50))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(tasks: &[(&str, &str, &[&str])]) -> Result<Vec<String>, String> {
        let propose = |(key, map, after): &(&str, &str, &[&str])| Proposal {
            key: (*key).into(),
            prompt: "Do it".into(),
            files: vec!["src".into()],
            map: (*map).into(),
            after: after.iter().map(|key| (*key).into()).collect(),
        };
        let checked = check(tasks.iter().map(propose).collect(), &Rulebook::new(Default::default(), &[]));
        checked.map(|plan| plan.into_iter().map(|task| task.key).collect()).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn a_task_comes_after_those_that_it_waits_for() {
        assert_eq!(
            order(&[("a", "tdd", &["c"]), ("b", "direct", &[]), ("c", "direct", &["b"])]).unwrap(),
            ["b", "c", "a"]
        );
    }

    #[test]
    fn a_plan_that_cannot_run_is_refused_with_the_task_at_fault() {
        assert!(
            order(&[("a", "tdd", &["b"]), ("b", "tdd", &["a"])]).unwrap_err().contains("wait for each other: a, b")
        );
        assert!(order(&[("a", "tdd", &["z"])]).unwrap_err().contains("task `a`: it waits for `z`"));
        assert!(order(&[("a", "nope", &[])]).unwrap_err().contains("no map `nope`"));
        assert!(order(&[("a", "tdd", &[]), ("a", "tdd", &[])]).unwrap_err().contains("same key"));
    }
}
