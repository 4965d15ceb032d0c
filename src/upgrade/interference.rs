//! Someone else has changed or restarted the job. Two parties that both act could make two writers
//! or rewind the job, so the attempt ends and does nothing more.

use super::{Decision, Run};
use crate::api::{Attempt, Purpose, Step};

/// A stop that was sent is first followed to its end, so that its savepoint can be named. A
/// savepoint on request changes nothing, and so clashes with nobody.
pub fn can_let_go(attempt: &Attempt) -> bool {
    let sent = attempt.progress.unanswered > 0 || attempt.progress.rejection.is_some();
    attempt.purpose != Purpose::Savepoint && !(attempt.step == Step::Stop && sent)
}

pub fn let_go(run: Run) -> Decision {
    use Step::{Fetch, Gate, Standby, Stop, Trial};
    if matches!(run.attempt.step, Fetch | Trial | Gate | Standby | Stop) {
        return run.refuse();
    }
    let savepoint = run.status.savepoint.clone();
    run.fail("Savegate has let go of the job. Whatever runs now is not verified.", savepoint)
}
