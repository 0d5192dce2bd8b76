//! Any number of labels in a bounded size.

use serde::{Deserialize, Serialize};

/// A confidence is counted in whole units, so that removing a label undoes adding it exactly.
const UNITS: u32 = 10_000_000;
/// A cell is 0.001 wide.
const UNITS_PER_CELL: u32 = 10_000;

/// Labels, each a confidence and whether the change proved correct.
///
/// It keeps the count, sum and sum of squares for each outcome and each step of 0.001 in confidence. That is all
/// that the Brier score and certification need, and it does not depend on the order of the labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tally {
    /// Sorted by `Cell::key`. None is empty.
    cells: Vec<Cell>,
}

/// The labels with one outcome in one step of confidence. The sums are of their offsets from `start`, in units.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cell {
    start: u32,
    pub correct: bool,
    pub count: u64,
    sum: u64,
    squares: u64,
}

impl Tally {
    /// A confidence outside 0 to 1 counts as the nearer end.
    pub fn add(&mut self, confidence: f64, correct: bool) {
        let (start, offset) = locate(confidence);
        self.add_cell(&Cell { start, correct, count: 1, sum: offset, squares: offset * offset });
    }

    /// Adds all of another tally's labels.
    pub fn absorb(&mut self, other: &Self) {
        other.cells.iter().for_each(|cell| self.add_cell(cell));
    }

    fn add_cell(&mut self, more: &Cell) {
        match self.find(more.start, more.correct) {
            Ok(index) => {
                let cell = &mut self.cells[index];
                cell.count += more.count;
                cell.sum += more.sum;
                cell.squares += more.squares;
            }
            Err(index) => self.cells.insert(index, more.clone()),
        }
    }

    /// Undoes an earlier `add` of the same label.
    pub fn remove(&mut self, confidence: f64, correct: bool) {
        let (start, offset) = locate(confidence);
        let Ok(index) = self.find(start, correct) else { return };
        let cell = &mut self.cells[index];
        if cell.count <= 1 {
            self.cells.remove(index);
        } else {
            cell.count -= 1;
            cell.sum = cell.sum.saturating_sub(offset);
            cell.squares = cell.squares.saturating_sub(offset * offset);
        }
    }

    pub fn count(&self) -> u64 {
        self.cells.iter().map(|cell| cell.count).sum()
    }

    /// In order of confidence.
    pub(super) fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The cells from `confidence` up, which is a multiple of 0.001.
    pub(super) fn cells_from(&self, confidence: f64) -> &[Cell] {
        let (start, _) = locate(confidence);
        &self.cells[self.cells.partition_point(|cell| cell.start < start)..]
    }

    fn find(&self, start: u32, correct: bool) -> Result<usize, usize> {
        self.cells.binary_search_by_key(&(start, correct), Cell::key)
    }
}

/// The start of the cell for `confidence`, and the offset in it.
fn locate(confidence: f64) -> (u32, u64) {
    let units = (confidence.clamp(0.0, 1.0) * f64::from(UNITS)).round() as u32;
    let offset = units % UNITS_PER_CELL;
    (units - offset, offset.into())
}

impl Cell {
    fn key(&self) -> (u32, bool) {
        (self.start, self.correct)
    }

    /// Which of `bins` equal parts of 0 to 1 it lies in. The last part includes 1.
    pub fn bin(&self, bins: u32) -> u32 {
        (self.start / (UNITS / bins)).min(bins - 1)
    }

    pub fn mean(&self) -> f64 {
        (f64::from(self.start) + self.mean_offset()) / f64::from(UNITS)
    }

    pub fn variance(&self) -> f64 {
        (self.squares as f64 / self.count as f64 - self.mean_offset().powi(2)).max(0.0) / f64::from(UNITS).powi(2)
    }

    fn mean_offset(&self) -> f64 {
        self.sum as f64 / self.count as f64
    }
}

/// How many of the labels in `cells` are correct, and how many wrong.
pub(super) fn outcomes(cells: &[Cell]) -> (u64, u64) {
    let count = |correct| cells.iter().filter(|cell| cell.correct == correct).map(|cell| cell.count).sum();
    (count(true), count(false))
}
