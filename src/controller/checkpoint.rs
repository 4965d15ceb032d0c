//! A checkpoint that spares a large job the trial savepoint of a dry run.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::{Attempt, SnapshotRef};
use crate::flink::Flink;
use crate::savepoint::SavedOperator;
use crate::storage::{Depth, ErrorKind, Location, Storage};
use crate::upgrade::LARGE_STATE_BYTES;

/// The source positions in an older one say too little about the job as it is.
const OLDEST: SignedDuration = SignedDuration::from_mins(15);

/// Whatever goes wrong here, there is still the trial savepoint.
pub async fn find(flink: &Flink, storage: &Storage, attempt: &Attempt) -> Option<SnapshotRef> {
    let job = attempt.found_job_id();
    let (checkpoint, bytes) = flink.last_checkpoint_with_size(job).await.ok()??;
    if !is_candidate(&checkpoint, bytes, Timestamp::now()) {
        return None;
    }
    let location = Location::parse(&checkpoint.path).ok()?;
    let stop = Location::parse(&attempt.stop_directory()).ok()?;
    // Without a trial, this is what shows that the final savepoint will be readable.
    let may_read = |error: crate::storage::Error| error.kind() == ErrorKind::NotFound;
    if !location.shares_bucket_with(&stop)
        || !storage.read_snapshot(&stop, Depth::Metadata).await.is_err_and(may_read)
    {
        return None;
    }
    let loaded = storage.read_snapshot(&location, Depth::Headers).await.ok()?;
    loaded.snapshot.operators.iter().all(is_as_in_a_savepoint).then_some(checkpoint)
}

fn is_candidate(checkpoint: &SnapshotRef, bytes: u64, now: Timestamp) -> bool {
    let is_recent =
        checkpoint.taken_at.as_ref().is_some_and(|at| now.duration_since(at.0) <= OLDEST);
    bytes >= LARGE_STATE_BYTES && is_recent && checkpoint.is_stored()
}

/// Records in flight and a changelog are not in a savepoint, and would change the gate's findings.
fn is_as_in_a_savepoint(operator: &SavedOperator) -> bool {
    !operator.has_channel_state && operator.keyed_states_complete
}

#[test]
fn only_a_large_and_recent_checkpoint_in_the_store_is_a_candidate() {
    let now = Timestamp::constant(1_800_000_000, 0);
    let candidate = |path: &str, mebibytes: u64, minutes| {
        let taken_at = serde_json::json!(now - SignedDuration::from_mins(minutes));
        let checkpoint = SnapshotRef::at(path.into(), serde_json::from_value(taken_at).unwrap());
        is_candidate(&checkpoint, mebibytes << 20, now)
    };
    assert!(candidate("s3://state/job/chk-7", 64, 15));
    assert!(!candidate("s3://state/job/chk-7", 63, 15));
    assert!(!candidate("s3://state/job/chk-7", 64, 16));
    assert!(!candidate("<checkpoint-not-externally-addressable>", 64, 15));
}
