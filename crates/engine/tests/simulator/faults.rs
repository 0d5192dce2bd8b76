//! What can go wrong, and how often it does in one run.

use std::collections::BTreeMap;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The process dies just before or just after something becomes durable.
    Crash,
    /// It dies at any moment.
    Kill,
    /// It is asked to stop.
    Stop,
    Freeze,
    /// One of its tasks is held up, so that results arrive late and out of order.
    Late,
    WriteFails,
    /// The write took place, and the writer is told that it failed. So it sends its result twice.
    WriteUnsure,
    ReadFails,
    /// A node cannot reach the store for a while.
    CutOff,
    /// A node is not told of another's append.
    WakeLost,
    GitFails,
    /// The target moved, and the hub is told of an error.
    MoveUnsure,
    TargetMoves,
    CheckoutDirty,
    GateBreaks,
    AgentErs,
    AgentCrashes,
    AgentHangs,
    AgentRambles,
    AgentOverspends,
    RateLimit,
    ArbiterDoubts,
    /// A client sends a request twice at once.
    Duplicate,
    /// A client that got no answer does not ask again.
    GivesUp,
    BadInput,
}

/// Each fault, and one in how many of its chances it takes in a run that has it.
pub const ODDS: [(Fault, u32); 25] = {
    use Fault::*;
    [
        (Crash, 40),
        (Kill, 10),
        (Stop, 10),
        (Freeze, 10),
        (Late, 60),
        (WriteFails, 12),
        (WriteUnsure, 12),
        (ReadFails, 25),
        (CutOff, 10),
        (WakeLost, 8),
        (GitFails, 25),
        (MoveUnsure, 2),
        (TargetMoves, 12),
        (CheckoutDirty, 3),
        (GateBreaks, 12),
        (AgentErs, 2),
        (AgentCrashes, 5),
        (AgentHangs, 6),
        (AgentRambles, 8),
        (AgentOverspends, 6),
        (RateLimit, 4),
        (ArbiterDoubts, 2),
        (Duplicate, 2),
        (GivesUp, 2),
        (BadInput, 4),
    ]
};

/// Keeps a run short.
const MOST_OF_ONE_FAULT: u32 = 3;

/// A run has only some of the faults, since a few that meet often find more than all of them thinly spread.
#[derive(Default)]
pub struct Weather {
    /// The odds of each fault, and how often it may yet strike.
    faults: BTreeMap<Fault, (u32, u32)>,
    /// How many chances of a crash pass before the one that is taken.
    crash_after: Option<usize>,
}

impl Weather {
    pub fn stormy(dice: &mut Rng) -> Self {
        let rarity = dice.u32(2..6);
        let faults = ODDS.into_iter().filter(|_| dice.u32(..rarity) == 0);
        Self { faults: faults.map(|(fault, odds)| (fault, (odds, MOST_OF_ONE_FAULT))).collect(), crash_after: None }
    }

    pub fn one_crash(after: usize) -> Self {
        Self { crash_after: Some(after), ..Self::default() }
    }

    pub fn strikes(&mut self, fault: Fault, dice: &mut Rng) -> bool {
        if let (Fault::Crash, Some(left)) = (fault, self.crash_after) {
            self.crash_after = left.checked_sub(1);
            return left == 0;
        }
        let due = self.faults.get_mut(&fault).filter(|(odds, left)| *left > 0 && dice.u32(..*odds) == 0);
        due.map(|(_, left)| *left -= 1).is_some()
    }
}
