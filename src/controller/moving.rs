//! Writes the moved snapshot of an attempt's savepoint, and verifies it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::store;
use super::work::{self, Probed};
use crate::api::{Attempt, Period, Role, SnapshotRef, Step};
use crate::gate::{Moves, Report};
use crate::platform::{Platform, Platforms, ProbeOrder};
use crate::probe::SavedHeaders;
use crate::storage::{Depth, Loaded, Location};
use crate::upgrade::{self, Code, Fault, FaultKind, Moved};

pub struct Move {
    pub platforms: Platforms,
    pub namespace: String,
    pub attempt: Attempt,
    /// The snapshot to move, and the digest of the plan that the gate has judged.
    pub path: String,
    pub digest: String,
    /// A controller that has just taken over has none.
    pub probed: Option<Arc<Probed>>,
}

impl Move {
    pub async fn run(self) -> Result<Moved, Fault> {
        let Self { platforms, namespace, attempt, path, digest, .. } = &self;
        let probed = match self.probed.clone() {
            Some(probed) => probed,
            None => {
                work::probe(
                    platforms.clone(),
                    namespace.clone(),
                    attempt.clone(),
                    Some(path.clone()),
                    true,
                )
                .await?
            }
        };
        let began = store::now();
        let source = work::read(platforms, path, Depth::Headers).await?;
        let moves =
            upgrade::plan_moves(attempt, &source.snapshot, &probed.new, probed.old.as_ref());
        let Some(new) = probed.new.description().filter(|_| moves.digest() == *digest) else {
            return Err(failed("The new version no longer builds the job that was checked."));
        };
        let fault = |error| Fault::of_storage(&error, Code::MoveFailed);
        let directory = upgrade::moved_directory(attempt, path, digest);
        let (storage, target) = (platforms.storage(), Location::parse(&directory).map_err(fault)?);
        let draft = storage.draft_move(&source, (&moves, new), target).await.map_err(fault)?;
        if storage.awaits_rewriter(&draft).await.map_err(fault)? {
            let (platform, nothing) =
                (platforms.open(namespace, &attempt.inputs).await?, SavedHeaders::default());
            let order =
                ProbeOrder { rewrite: Some(draft.order()), ..ProbeOrder::new(attempt, &nothing) };
            let report = platform.describe(attempt, Role::New, &order).await?;
            if let Some(Report::ProgramFailed { error } | Report::Unavailable { error }) = report {
                return Err(failed(&format!("The state could not be rewritten: {error}")));
            }
        }
        let is_read = attempt.step == Step::TrialMove && moves.makes_state();
        let depth = if is_read { Depth::Entries } else { Depth::Headers };
        let (written, entries) = storage.finish_move(draft, depth).await.map_err(fault)?;
        let snapshot = SnapshotRef {
            checkpoint_id: Some(written.snapshot.checkpoint_id),
            size_bytes: Some(written.snapshot.state_bytes()),
            moved_from: Some(path.clone()),
            ..SnapshotRef::at(directory, Some(MicroTime(store::now())))
        };
        let took = Period::between(began, store::now());
        if is_read {
            self.have_read(&*platforms.open(namespace, &attempt.inputs).await?, &moves, written)
                .await?;
        }
        Ok(Moved { snapshot, entries: 0i64.saturating_add_unsigned(entries), took })
    }

    /// In another JVM than the rewriter's, where a key may well hash otherwise.
    async fn have_read(
        &self,
        platform: &dyn Platform,
        moves: &Moves,
        mut written: Loaded,
    ) -> Result<(), Fault> {
        let (saved, sample) =
            (SavedHeaders::of(&written.snapshot), std::mem::take(&mut written.sample));
        let order = ProbeOrder { sample: sample.into(), ..ProbeOrder::new(&self.attempt, &saved) };
        let report = platform.describe(&self.attempt, Role::New, &order).await?;
        let report = report.ok_or_else(|| failed("The target gave no report."))?;
        match moves.judge_written(&written.snapshot, &report) {
            Some(finding) => Err(Fault::new(FaultKind::Permanent, finding)),
            None => Ok(()),
        }
    }
}

fn failed(message: &str) -> Fault {
    Fault::permanent(Code::MoveFailed, message, "Remove that cause, and change retryNonce.")
}
