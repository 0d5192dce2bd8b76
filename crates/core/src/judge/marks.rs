//! What a person should know of each changed path before reading it.

use metacore_contracts::Change;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_lock_file, is_test_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    OutOfScope,
    Protected,
    Test,
    LockFile,
}

/// The marks of each change, in order. The gates themselves are asked, so a mark cannot disagree with them.
pub fn marks(scope: &[String], protected: &[String], changes: &[Change]) -> Vec<Vec<Mark>> {
    let (scope, protected) = (super::scope(scope, changes, &[]), super::protected(protected, changes));
    let (outside, guarded) = (scope.subjects(), protected.subjects());
    let of = |Change { path, .. }: &Change| {
        let name = path.to_string();
        let marks = [
            (Mark::OutOfScope, outside.contains(&*name)),
            (Mark::Protected, guarded.contains(&*name)),
            (Mark::Test, is_test_path(path)),
            (Mark::LockFile, is_lock_file(path)),
        ];
        marks.into_iter().filter_map(|(mark, applies)| applies.then_some(mark)).collect()
    };
    changes.iter().map(of).collect()
}
