//! The job's line: which runs and snapshots are this job's. Every question about the past ends here.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::ids::derive_id;
use crate::api::{
    Line, LineSnapshot, Origin, RecoveryKind, Run, SnapshotRef, SnapshotRole, Stage, TargetSpec,
    Version,
};

/// Older ones are in the line's earlier files.
const MOST_RUNS: usize = 8;
const MOST_SNAPSHOTS: usize = 4;

impl Line {
    /// The line of a job that has none yet. Its path follows from the job, not from a resource.
    pub fn new(savepoints: &str, namespace: &str, target: &TargetSpec) -> Self {
        let (root, selector) = (savepoints.trim_end_matches('/'), target.selector());
        let key = derive_id(&[target.address().unwrap_or_default(), &selector]);
        Self { path: format!("{root}/lines/{namespace}/{key:.16}"), selector, ..Self::default() }
    }

    /// The run that goes on, or that ended last.
    pub fn current(&self) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.stage != Stage::Planned)
    }

    pub fn has_run(&self, job_id: &str) -> bool {
        self.runs.iter().any(|run| run.job_id == job_id)
    }

    pub fn alarm(&self) -> Option<RecoveryKind> {
        self.current()?.loss
    }

    pub fn is_emptied(&self) -> bool {
        self.current().is_some_and(Run::is_emptied)
    }

    /// A loss that no release may build on without consent: the job is empty, or has gone back to
    /// before a savepoint that still holds what it lost.
    pub fn blocking_loss(&self) -> Option<RecoveryKind> {
        let index = self.runs.iter().rposition(|run| run.stage != Stage::Planned)?;
        let (run, earlier) = (&self.runs[index], &self.runs[..index]);
        let restored = run.restored().and_then(|it| it.checkpoint_id);
        let mut saved = earlier.last().into_iter().flat_map(|run| &run.snapshots);
        let is_kept = saved.any(|it| it.verified && it.reference.checkpoint_id > restored);
        run.loss.filter(|_| run.is_emptied() || is_kept)
    }

    /// The run whose version a rollback brings back: the last other one that worked. After a
    /// rollback, or a stop that nothing followed, that is the current one.
    pub fn way_back(&self) -> Option<&Run> {
        // A job that someone else has restarted is taken to run what it ran before.
        let known = self.last_known()?;
        let is_stopped = self.current() == Some(known) && known.final_savepoint().is_some();
        if known.reverted || is_stopped {
            return Some(known);
        }
        let is_other = |version: &Version| !known.runs(version);
        self.runs.iter().rfind(|run| run.worked() && run.version.as_ref().is_some_and(is_other))
    }

    /// The last run whose version is known.
    pub fn last_known(&self) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.stage != Stage::Planned && run.version.is_some())
    }

    /// The index of the run that wrote the snapshot, or else of the first that started from it.
    pub fn writer_of(&self, snapshot: &SnapshotRef) -> Option<usize> {
        let named = |run: &Run| run.snapshots.iter().any(|it| it.is(snapshot));
        let below = |run: &Run| {
            let beside = run.checkpoint_directory.iter();
            run.directories.iter().any(|directory| is_below(&snapshot.path, directory))
                || beside.into_iter().any(|it| is_same_place(parent(&snapshot.path), it))
        };
        // Runs can share a directory. Stores round times down to the second.
        let began_before = |run: &Run| {
            let taken = snapshot.taken_at.as_ref();
            taken.is_none_or(|at| run.started_at.0.as_second() <= at.0.as_second())
        };
        let began_from =
            |run: &Run| run.restored().is_some_and(|it| is_same_place(&it.path, &snapshot.path));
        let runs = || self.runs.iter();
        runs()
            .position(named)
            .or_else(|| runs().rposition(|run| below(run) && began_before(run)))
            .or_else(|| runs().position(below))
            .or_else(|| runs().position(began_from))
    }

    /// Whether it is a savepoint that a run wrote or started from, whatever else is in its directory.
    pub fn names(&self, snapshot: &SnapshotRef) -> bool {
        self.runs.iter().any(|run| {
            run.snapshots.iter().any(|it| it.is(snapshot))
                || run.restored().is_some_and(|it| is_same_place(&it.path, &snapshot.path))
        })
    }

    /// Whether the snapshot is known to lack the job's state.
    pub fn is_of_an_emptied_run(&self, snapshot: &SnapshotRef) -> bool {
        self.writer_of(snapshot).is_some_and(|index| self.runs[index].is_emptied())
    }

    /// The newest savepoint that holds the job's state and was read whole.
    pub fn last_verified(&self) -> Option<&SnapshotRef> {
        let runs = self.runs.iter().filter(|run| !run.is_emptied());
        Some(&runs.flat_map(|run| &run.snapshots).rfind(|it| it.verified)?.reference)
    }

    /// Whether the savepoints below `directory`, none begun before `since`, can be done without.
    pub fn may_delete(&self, directory: &str, since: Timestamp) -> bool {
        let is_inside = |it: &SnapshotRef| it.places().any(|path| is_below(path, directory));
        let is_successor = |it: &SnapshotRef| {
            !is_inside(it) && it.taken_at.as_ref().is_some_and(|at| at.0 >= since)
        };
        // A job reads its savepoint until it has a full checkpoint, and again if it loses that.
        let last_good = self.runs.iter().rposition(|run| run.stage == Stage::Confirmed);
        let started_from = self.runs[last_good.unwrap_or(0)..].iter().filter_map(Run::restored);
        let stopped = self.way_back().into_iter().chain(self.current());
        let mut needed = started_from.chain(stopped.filter_map(Run::final_savepoint));
        self.alarm().is_none()
            && self.current().is_some_and(|run| !run.ended || run.final_savepoint().is_some())
            && self.last_verified().is_some_and(is_successor)
            && !needed.any(is_inside)
    }

    /// Changes the last run that has this ID.
    pub fn edit(&mut self, job_id: &str, change: impl FnOnce(&mut Run)) {
        let Some(run) = self.runs.iter_mut().rfind(|run| run.job_id == job_id) else { return };
        let before = run.clone();
        change(run);
        self.unsaved |= *run != before;
    }

    pub fn remove(&mut self, stage: Stage, job_id: &str) {
        let before = self.runs.len();
        self.runs.retain(|run| run.stage != stage || run.job_id != job_id);
        self.unsaved |= self.runs.len() != before;
    }

    /// From here on, the current run's state counts as the job's.
    pub fn forgive(&mut self, kind: RecoveryKind) {
        for run in self.runs.iter_mut().rev().take_while(|run| run.loss == Some(kind)) {
            (run.loss, self.unsaved) = (None, true);
        }
    }

    pub fn push(&mut self, run: Run) {
        self.runs.push(run);
        self.unsaved = true;
        self.forget_versions();
        // However often a job is started empty, the way to its state stays.
        let last_good = self.runs.iter().rposition(|run| run.worked() && run.loss.is_none());
        let is_spare =
            |(index, run): &(usize, &Run)| run.version.is_none() && Some(*index) != last_good;
        let oldest = self.runs.iter().enumerate().find(is_spare).map(|(index, _)| index);
        if let Some(index) = oldest.filter(|_| self.runs.len() > MOST_RUNS) {
            self.runs.remove(index);
        }
    }

    /// A version can be large. Those stay that run, are about to, or are a way back.
    fn forget_versions(&mut self) {
        let (mut worked, mut is_first) = (Vec::<Version>::new(), true);
        for (age, run) in self.runs.iter_mut().rev().enumerate() {
            let Some(version) = run.version.take() else { continue };
            let is_new = worked.len() < 2 && !worked.iter().any(|it| it.is_same_as(&version));
            let is_needed = match run.stage {
                Stage::Planned => age == 0,
                _ => std::mem::take(&mut is_first) || (run.worked() && is_new),
            };
            worked.extend((is_needed && run.worked()).then(|| version.clone()));
            run.version = is_needed.then_some(version);
            if !is_needed {
                run.undo = Default::default();
            }
        }
    }
}

impl Run {
    pub fn new(job_id: &str, stage: Stage, origin: Origin, started_at: Timestamp) -> Self {
        Self {
            job_id: job_id.to_owned(),
            name: String::new(),
            stage,
            site: String::new(),
            version: None,
            images: Default::default(),
            reverted: false,
            undo: Default::default(),
            origin,
            loss: None,
            started_at: MicroTime(started_at),
            judged_at: MicroTime(started_at),
            ended: false,
            has_failed: false,
            checkpoint_id: None,
            checkpoint_directory: None,
            checkpoint_interval: None,
            directories: Vec::new(),
            snapshots: Vec::new(),
            namesakes: Vec::new(),
        }
    }

    pub fn worked(&self) -> bool {
        matches!(self.stage, Stage::Confirmed | Stage::Found)
    }

    pub fn runs(&self, version: &Version) -> bool {
        self.version.as_ref().is_some_and(|own| own.is_same_as(version))
    }

    pub fn is_emptied(&self) -> bool {
        self.loss == Some(RecoveryKind::CameBackEmpty)
    }

    pub fn restored(&self) -> Option<&SnapshotRef> {
        if let Origin::Snapshot(snapshot) = &self.origin { Some(snapshot) } else { None }
    }

    pub fn final_savepoint(&self) -> Option<&SnapshotRef> {
        Some(&self.snapshots.iter().rfind(|it| it.role == SnapshotRole::Final)?.reference)
    }

    /// To restore an earlier checkpoint than this is to repeat output.
    pub fn committed_id(&self) -> Option<i64> {
        let ends = [self.restored(), self.final_savepoint()].into_iter().flatten();
        ends.map(|it| it.checkpoint_id).fold(self.checkpoint_id, Option::max)
    }

    /// Where the job that follows this run will keep its checkpoints, if `root` is its own setting.
    pub fn next_checkpoint_directory(
        before: Option<&Self>,
        root: Option<&str>,
        job_id: &str,
    ) -> Option<String> {
        let usual =
            before.and_then(|it| it.checkpoint_directory.as_ref()?.strip_suffix(&it.job_id));
        Some(format!("{}/{job_id}", root.or(usual)?.trim_end_matches('/')))
    }

    pub fn saw_checkpoint(&mut self, checkpoint: &SnapshotRef) {
        self.checkpoint_id = self.checkpoint_id.max(checkpoint.checkpoint_id);
        if let Some(directory) = checkpoint.checkpoint_directory() {
            self.checkpoint_directory = Some(directory.to_owned());
        }
    }

    pub fn add_directory(&mut self, directory: &str) {
        self.directories.retain(|known| known != directory);
        self.directories.push(directory.to_owned());
        self.directories.drain(..self.directories.len().saturating_sub(MOST_SNAPSHOTS));
    }

    pub fn add_snapshot(&mut self, reference: &SnapshotRef, role: SnapshotRole, verified: bool) {
        // Its IDs began anew, so the job has lost state since it was last judged.
        if verified && reference.checkpoint_id.is_some_and(|id| Some(id) < self.committed_id()) {
            return;
        }
        match self.snapshots.iter_mut().find(|it| it.is(reference)) {
            Some(known) if verified => {
                (known.reference, known.verified) = (reference.clone(), true)
            }
            Some(_) => {}
            None => {
                self.snapshots.push(LineSnapshot { reference: reference.clone(), role, verified })
            }
        }
        let last_verified = self.snapshots.iter().rposition(|it| it.verified);
        if self.snapshots.len() > MOST_SNAPSHOTS {
            self.snapshots.remove(usize::from(last_verified == Some(0)));
        }
    }
}

impl LineSnapshot {
    fn is(&self, other: &SnapshotRef) -> bool {
        is_same_place(&self.reference.path, &other.path)
    }
}

/// A path without the parts that Flink spells in several ways, or leaves out.
fn place(path: &str) -> String {
    let path = path.split_once(':').map_or(path, |(_, rest)| rest);
    path.trim_matches('/')
        .trim_end_matches("/_metadata")
        .replace("_entropy_", "")
        .replace("//", "/")
}

pub fn is_same_place(one: &str, other: &str) -> bool {
    place(one) == place(other)
}

pub fn is_below(path: &str, directory: &str) -> bool {
    place(path)
        .strip_prefix(place(directory).trim_end_matches('/'))
        .is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

pub fn parent(path: &str) -> &str {
    path.trim_end_matches('/').rsplit_once('/').map_or("", |(parent, _)| parent)
}
