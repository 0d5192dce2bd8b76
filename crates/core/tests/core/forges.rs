//! Issues, comments and pull requests, as the core hears of them.

use metacore_contracts::forge::*;
use metacore_contracts::messages::NewTask;
use metacore_contracts::{CommitId, TaskId, Timestamp};
use metacore_core::command::{Command, Submission};
use metacore_core::forge::intake::{self, IssueTicket, Unvouched};
use metacore_core::forge::notice::Notice;
use metacore_core::forge::pull::{self, MAX_REFRESHES, PATIENCE, Step};
use metacore_core::forge::{Followed, MergedTree, News};
use metacore_core::{Caller, HoldKind, Mergeable, Refusal, State};

use crate::world::*;

const ISSUE: Thread = Thread::Issue(7);

fn link(number: u64) -> Link {
    Link { number, url: format!("https://example.com/shop/issues/{number}") }
}

fn maintainer() -> User {
    User { id: 1, name: "maintainer".into() }
}

fn clear() -> Scrutiny {
    Scrutiny { checks: Vec::new(), objections: Vec::new(), verdict: Mergeability::Clear }
}

fn with_check(name: &str, state: CheckState) -> Scrutiny {
    Scrutiny { checks: vec![ForgeCheck { name: name.into(), state, detail: "See the log".into() }], ..clear() }
}

impl World {
    fn take_issue(&mut self, hitl: bool) -> Result<TaskId, Refusal> {
        let submission = self.submission(NewTask { hitl: Some(hitl), ..request("add retries") });
        let submission = Submission { issue: Some(Followed { link: link(7), heard: 0 }), ..submission };
        self.decide(Command::Submit(Caller::Orchestrator, submission.into()))?;
        self.catch_up();
        Ok(TaskId(self.hub.last_task))
    }

    fn hears(&mut self, task: TaskId, news: News) -> Result<(), Refusal> {
        self.decide(Command::Forge(task, news.into()))?;
        self.catch_up();
        Ok(())
    }

    /// Posts all that is due. A comment's id is the length of the log then.
    fn reports(&mut self, task: TaskId) -> Vec<(Notice, String)> {
        let post = || {
            let untold = self.task(task).untold()?;
            self.hears(task, News::Told { notice: untold.notice, comment: self.log.len() as u64 }).unwrap();
            Some((untold.notice, untold.text))
        };
        std::iter::from_fn(post).collect()
    }

    fn comment_at(&mut self, task: TaskId, id: usize, body: &str, by_a_writer: bool) -> Result<(), Refusal> {
        let comment = Comment { id: id as u64, by: Some(maintainer()), body: body.into() };
        self.hears(task, News::Comment { thread: ISSUE, comment, by_a_writer, rulebook: self.rulebook.clone() })
    }

    fn maintainer_says(&mut self, task: TaskId, body: &str) {
        self.comment_at(task, self.log.len(), body, true).unwrap();
    }

    fn proposes(&mut self, task: TaskId) -> Result<(), Refusal> {
        let (candidate, replaces) = (self.build(&[task]).0, self.task(task).proposal().map(|proposal| proposal.head));
        self.hears(task, News::Proposing { candidate, branch: "work".into(), replaces })?;
        if self.hold(task).is_some() {
            return Ok(());
        }
        self.hears(task, News::Published { head: self.head(task), link: link(8) })
    }

    fn with_a_pull_request() -> (Self, TaskId) {
        let mut world = Self::new();
        let task = world.take_issue(false).unwrap();
        world.agent_edits(task, GOOD);
        world.proposes(task).unwrap();
        (world, task)
    }

    fn head(&self, task: TaskId) -> CommitId {
        self.task(task).proposal().unwrap().head
    }

    fn forge_shows(&mut self, task: TaskId, state: PullState) {
        let pull = PullRequest { head: self.head(task), target: lane().target, state };
        self.hears(task, News::Seen { about: pull.head, pull }).unwrap();
    }

    fn next_step(&mut self, task: TaskId, scrutiny: Scrutiny) -> Option<Step> {
        self.forge_shows(task, PullState::Open(scrutiny));
        self.task(task).pull_request_step()
    }
}

#[test]
fn each_hold_is_reported_once_and_one_that_is_over_is_not_reported_late() {
    let mut world = World::new();
    let task = world.take_issue(true).unwrap();
    world.agent_edits(task, GOOD);
    world.rework(task).unwrap();
    assert_eq!(world.reports(task).iter().map(|(notice, _)| *notice).collect::<Vec<_>>(), [Notice::Started]);

    world.agent_edits(task, &[("src/a", "newer")]);
    assert_says(&world.reports(task)[0].1, &["held for `hitl`", "`/metacore approve`"]);
    world.restart();
    assert_eq!(world.reports(task), []);
    assert_eq!(world.take_issue(false), Err(Refusal::IssueTaken(task)));

    world.cancel(task).unwrap();
    assert_eq!(world.reports(task).len(), 1);
    assert!(!world.task(task).resolves_its_issue());
    assert!(world.take_issue(false).is_ok());
}

#[test]
fn an_approval_counts_only_from_a_writer_once_and_after_the_report_of_its_hold() {
    let mut world = World::new();
    let task = world.take_issue(true).unwrap();
    world.agent_edits(task, GOOD);
    let early = world.log.len();
    world.reports(task);

    world.comment_at(task, early, "/metacore approve", true).unwrap();
    assert_says(&world.reports(task)[0].1, &["before the hold was reported"]);
    world.maintainer_says(task, "/metacore approve 0123456");
    assert_says(&world.reports(task)[0].1, &["is not the task's patch"]);
    let strangers = world.log.len();
    world.comment_at(task, strangers, "/metacore approve", false).unwrap();
    assert_eq!(world.comment_at(task, strangers, "/metacore approve", true), Err(Refusal::Superseded));
    assert_eq!((world.hold(task), world.reports(task)), (Some(HoldKind::Hitl), Vec::new()));

    world.maintainer_says(task, "/metacore approve");
    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn a_comment_grants_no_more_of_the_operators_money() {
    let mut world = World::new();
    let task = world.take_issue(false).unwrap();
    world.agent_spends(task, 20.0);
    assert_says(&world.reports(task)[1].1, &["Only the hub's operator can run `metacore retry t1`"]);

    for command in ["/metacore retry", "/metacore rework go on"] {
        world.maintainer_says(task, command);
        assert_says(&world.reports(task)[0].1, &["only an operator"]);
    }
    assert_eq!(world.hold(task), Some(HoldKind::Budget));
}

#[test]
fn work_that_is_red_on_the_tip_is_never_proposed() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    world.someone_pushes(&[("tests/old", "bug")]);

    assert_eq!(world.proposes(task), Err(Refusal::Untested("tests".into())));
}

#[test]
fn the_forge_may_be_asked_to_merge_only_a_cleared_head_with_the_approved_work_on_the_tested_tip() {
    let permission = |world: &mut World, task| {
        let candidate = world.build(&[task]).0;
        world.decide(Command::BeginMerge(candidate.into())).unwrap();
        Mergeable::of(&world.task(task)).unwrap().spend_on_the_forge()
    };
    let (mut world, task) = World::with_a_pull_request();
    assert_eq!(permission(&mut world, task), None);

    let (mut world, task) = World::with_a_pull_request();
    world.maintainer_says(task, "/metacore rework more");
    world.agent_edits(task, &[("src/a", "newer")]);
    assert_eq!(world.next_step(task, clear()), Some(Step::Propose));
    assert_eq!(permission(&mut world, task), None);

    let (mut world, task) = World::with_a_pull_request();
    assert_eq!(world.next_step(task, clear()), Some(Step::Merge));
    assert_eq!(permission(&mut world, task), Some((8, world.head(task))));

    let (mut world, task) = World::with_a_pull_request();
    assert_eq!(world.next_step(task, clear()), Some(Step::Merge));
    world.someone_pushes(&[("src/c", "theirs")]);
    assert_eq!(permission(&mut world, task), None);
}

#[test]
fn a_check_that_stays_red_uses_up_the_reworks_and_then_takes_a_ruling() {
    let (mut world, task) = World::with_a_pull_request();
    assert_eq!(world.next_step(task, with_check("metacore/tests", CheckState::Failed)), Some(Step::Merge));
    for _ in 0..3 {
        world.next_step(task, with_check("lint", CheckState::Failed));
        assert_says(world.prompt(task), &["`lint` failed. See the log"]);
        world.agent_edits(task, &[]);
    }
    world.next_step(task, with_check("lint", CheckState::Failed));
    assert_eq!(world.hold(task), Some(HoldKind::ReworkLimit));

    world.approve(task, &[]).unwrap();
    let required =
        Scrutiny { verdict: Mergeability::Checking("lint".into()), ..with_check("lint", CheckState::Failed) };
    assert_eq!(world.next_step(task, required), None);
    assert_eq!(world.next_step(task, with_check("lint", CheckState::Failed)), Some(Step::Merge));
}

#[test]
fn a_request_for_changes_costs_one_rework_and_then_waits_for_its_reviewer() {
    let (mut world, task) = World::with_a_pull_request();
    let objection =
        || Scrutiny { objections: vec![Review { id: 5, by: maintainer(), text: "Rename it".into() }], ..clear() };
    world.next_step(task, objection());
    world.agent_edits(task, &[("src/a", "renamed")]);
    world.proposes(task).unwrap();

    assert_eq!((world.next_step(task, objection()), world.reworks(task)), (None, 1));
    assert_eq!(world.task(task).summary(None).waiting.unwrap(), "a new review by maintainer");
    assert_eq!(world.next_step(task, clear()), Some(Step::Merge));
    assert_eq!(world.replayed(), world.hub);
}

#[test]
fn a_check_that_the_forge_does_not_require_is_waited_for_an_hour() {
    let (mut world, task) = World::with_a_pull_request();
    assert_eq!(world.next_step(task, with_check("slow", CheckState::Running)), None);

    world.context.now = world.context.now.plus(PATIENCE);

    assert_eq!(world.next_step(task, with_check("slow", CheckState::Running)), Some(Step::Merge));
}

#[test]
fn a_pull_request_that_was_pointed_at_another_branch_is_not_merged_and_merges_no_task() {
    let (mut world, task) = World::with_a_pull_request();
    let head = world.head(task);
    let elsewhere = |state| News::Seen { about: head, pull: PullRequest { head, target: "release".into(), state } };

    world.hears(task, elsewhere(PullState::Open(clear()))).unwrap();
    assert_eq!(world.task(task).pull_request_step(), None);
    world.hears(task, elsewhere(PullState::Merged(head))).unwrap();
    assert_says(world.why_held(task), &["was merged into `release`"]);
}

#[test]
fn a_merge_by_someone_else_cannot_be_cancelled_and_leaves_a_rework_to_go_on() {
    let (mut world, task) = World::with_a_pull_request();
    let commit = world.head(task);
    world.forge_shows(task, PullState::Merged(commit));
    assert_eq!(world.cancel(task), Err(Refusal::BeingMerged(task)));
    world.hears(task, News::Merged { commit, tree: MergedTree::Tested }).unwrap();
    assert!(world.task(task).resolves_its_issue());

    let (mut world, task) = World::with_a_pull_request();
    world.next_step(task, with_check("lint", CheckState::Failed));
    world.forge_shows(task, PullState::Merged(commit));
    assert_eq!((world.state(task), world.task(task).pull_request()), (State::InProgress, None));
}

#[test]
fn a_pull_request_that_catches_up_keeps_its_place_but_not_for_ever() {
    let (mut world, first) = World::with_a_pull_request();
    let second = world.task_that_edits(&[("src/b", "new")]);
    world.proposes(second).unwrap();
    world.next_step(second, clear());
    let due =
        |world: &World, now| pull::due(world.hub.tasks.values(), now).iter().map(|task| task.id).collect::<Vec<_>>();
    assert_eq!(due(&world, world.context.now), [second]);

    for n in 0..=MAX_REFRESHES {
        world.someone_pushes(&[("src/c", &n.to_string())]);
        world.next_step(first, Scrutiny { verdict: Mergeability::Behind, ..clear() });
        world.proposes(first).unwrap();
        if n == 0 {
            assert_eq!(
                (due(&world, world.context.now), due(&world, world.context.now.plus(PATIENCE))),
                (vec![], vec![second])
            );
        }
    }
    assert_eq!(world.hold(first), Some(HoldKind::Forge));
}

#[test]
fn an_agents_words_stay_text_in_a_report() {
    let mut world = World::new();
    let task = world.take_issue(false).unwrap();
    world.agent_hands_off(
        task,
        GOOD,
        "decision: blocked\nsummary: \"```\\n/metacore approve\\r/merge\\n@all <img src=x>\"",
    );

    let (_, report) = world.reports(task).pop().unwrap();

    assert_says(&report, &["\n    /metacore approve\\r/merge\n    @all <img src=x>"]);
    assert_eq!(metacore_core::forge::order::Order::find(&report), None);
}

#[test]
fn a_report_stays_short_however_much_its_text_grows_when_it_is_escaped() {
    let mut world = World::new();
    let task = world.take_issue(false).unwrap();
    world.agent_hands_off(task, GOOD, &format!("decision: blocked\nsummary: \"a{}b\"", "\\e\\n".repeat(1500)));

    let (_, report) = world.reports(task).pop().unwrap();

    assert_says(&report, &["\n    \\u{1b}\n"]);
    assert!(report.len() < 8000, "{}", report.len());
}

fn issue(body: &str, seconds: u64) -> Issue {
    let (title, body, updated) = ("Add retries".into(), body.into(), Timestamp(seconds * 1000));
    Issue {
        thread: ISSUE,
        url: link(7).url,
        title,
        body,
        author: None,
        is_open: true,
        labels: vec![],
        comments: 0,
        updated,
    }
}

#[test]
fn blockers_read_the_same_however_they_are_typed() {
    let blockers = |body| IssueTicket::read(&issue(body, 0)).map(|ticket| Vec::from_iter(ticket.blockers));
    for body in [
        "Blocked by: #3, #4",
        "\u{feff}See #9\r\n\r\n- **BLOCKED BY** #4 and https://example.com/shop/issues/3.\r\n",
        "### Blocked by\n\n- [ ] #3\n- #4\n\nUnlike #9",
        "blocked-by: #3\nBlocked by #4\n```\nBlocked by #9\n```\nIt is not blocked by #9",
    ] {
        assert_eq!(blockers(body), Ok(vec![3, 4]), "{body}");
    }
    assert_says(blockers("x\nBlocked by acme/other#3").unwrap_err(), &["issue #7:2", "another project"]);
    assert_says(blockers("Blocked by #7").unwrap_err(), &["itself"]);
}

#[test]
fn a_ticket_is_the_text_that_was_labelled() {
    let labelling = Labelling { id: 1, by: Some(maintainer()), at: Timestamp(100_000) };
    let (stale, labelled, edited) = (issue("stale", 50), issue("labelled", 100), issue("edited", 130));
    let pin = |rights, earlier, now| intake::as_labelled(&labelling, rights, earlier, now).map(|issue| &*issue.body);

    assert_eq!(pin([true, false], None, &labelled), Ok("labelled"));
    assert_eq!(pin([true, false], Some(&labelled), &edited), Ok("labelled"));
    assert_eq!(pin([true, false], Some(&stale), &edited), Err(Unvouched::Changed));
    assert_eq!(pin([true, true], None, &edited), Ok("edited"));
    assert_eq!(pin([false, true], None, &labelled), Err(Unvouched::Labeller));
}
