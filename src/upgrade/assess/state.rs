//! The gate's verdict on the state, and the format that the savepoint needs.

use super::Examined;
use crate::api::{
    Attempt, Cutover, Finding, Line, MoveStatus, Period, Purpose, Run, SavepointFormat, Stage,
    Status, Step,
};
use crate::gate::{self, Backend, Case, Change, Format, Moved, RecoverySettings, Release, Report};
use crate::savepoint::{Snapshot, SnapshotKind};
use crate::upgrade::{Assessment, Code, moves, revert, writer};

/// On Flink 2 a canonical savepoint fails a job with asynchronous state, and only the probe can
/// tell whether a job has that. So the first trial is native there, whatever the final format.
pub fn trial_format(attempt: &Attempt) -> SavepointFormat {
    let release = Release::of(&attempt.cluster.flink_version);
    let canonical_is_safe = release.lacks(Change::AsyncState) && backend(attempt) != Backend::ForSt;
    match attempt.inputs.savepoint.format {
        _ if attempt.second_trial => SavepointFormat::Canonical,
        // What the probe says of a native savepoint holds for a checkpoint too.
        SavepointFormat::Auto
            if attempt.large_state || attempt.inputs.cutover == Cutover::Checkpoint =>
        {
            SavepointFormat::Native
        }
        SavepointFormat::Auto | SavepointFormat::Canonical if canonical_is_safe => {
            SavepointFormat::Canonical
        }
        _ => SavepointFormat::Native,
    }
}

pub fn moved<'a>(
    attempt: &'a Attempt,
    status: &'a Status,
    (snapshot, new, old): (&'a Snapshot, &'a Report, Option<&'a Report>),
) -> Moved<'a> {
    let wrote_it = status.line.as_ref().is_some_and(|line| writer::is_new(attempt, line));
    let (old, waivers) = (old.or(wrote_it.then_some(new)), &attempt.inputs.drop_state);
    let case =
        Case { snapshot, new, old, waivers, abandoned: &status.abandoned_state, format: None };
    Moved::new(case, moves::wishes(attempt))
}

/// Whether the reports on the trial say too little about this final savepoint.
pub fn needs_final_sample(
    attempt: &Attempt,
    status: &Status,
    seen: (&Snapshot, &Report, Option<&Report>),
) -> bool {
    gate::needs_final_sample(&moved(attempt, status, seen).case())
}

pub fn judge<'a>(
    attempt: &Attempt,
    status: &Status,
    seen: &Examined,
    mut moved: Moved<'a>,
    assessment: &mut Assessment,
) -> Moved<'a> {
    let is_trial = attempt.step == Step::Gate && !attempt.is_restore();
    let Case { snapshot, new, old, .. } = moved.case();
    let rewrites = moved.moves.rewrites_keyed_state(seen.snapshot)
        && gate::has_canonical_format(&moved.case());
    let format = match attempt.format {
        SavepointFormat::Auto if rewrites => Format::Canonical,
        SavepointFormat::Auto => gate::choose_format(snapshot, backend(attempt), new, old),
        SavepointFormat::Canonical => Format::Canonical,
        SavepointFormat::Native => Format::Native,
    };
    moved.expect_format(is_trial.then_some(format));
    let case = moved.case();
    // Nothing can be said of a rewrite until there is a trial to rewrite.
    let is_premature = rewrites
        && case.format == Some(Format::Canonical)
        && moved.moves.lacks_canonical_format(seen.snapshot)
        && !attempt.second_trial;
    if !is_premature {
        assessment.findings.extend(moved.judge());
    }
    if attempt.purpose == Purpose::Revert {
        revert::weigh(attempt, &mut assessment.findings);
    }
    if attempt.is_restore() {
        assessment.findings.extend(gate::missing_part_files(&case, true));
    }
    if attempt.step == Step::Gate && attempt.may_roll_back() {
        assessment.findings.extend(gate::judge_rollback(moved.unmoved()));
    }
    if !moved.moves.is_empty() && attempt.purpose != Purpose::Suspend {
        assessment.moves = Some(Box::new(MoveStatus {
            digest: moved.moves.digest(),
            rewrites: !moved.moves.rewrites.is_empty(),
            ..MoveStatus::default()
        }));
    }
    assessment.format = match format {
        Format::Canonical => SavepointFormat::Canonical,
        Format::Native => SavepointFormat::Native,
    };
    assessment.needs_canonical = case.format == Some(Format::Canonical)
        && (is_premature || seen.snapshot.kind == Some(SnapshotKind::NativeSavepoint));
    judge_version(attempt, status, seen, assessment);
    moved
}

fn judge_version(attempt: &Attempt, status: &Status, seen: &Examined, assessment: &mut Assessment) {
    let old = seen.previous(attempt);
    assessment.old_checkpoint_root = old.and_then(|job| job.recovery.checkpoint_root.clone());
    let Some(job) = seen.new.and_then(Report::description) else { return };
    // A `from` may never have run, and would fail the rollback too.
    let run = status.line.as_ref().and_then(Line::current);
    let has_run = attempt.can().has_spec || run.is_some_and(|it| it.stage == Stage::Confirmed);
    assessment.findings.extend(gate::invalid_options(
        "the new version",
        job,
        old.filter(|_| has_run),
    ));
    if let Some(old) = old.filter(|_| !has_run && attempt.may_roll_back()) {
        assessment.findings.extend(gate::invalid_options("the previous version", old, None));
    }
    assessment.images.clone_from(&job.images);
    assessment.checkpoint_root.clone_from(&job.recovery.checkpoint_root);
    assessment.checkpoint_interval = job.recovery.checkpoint_interval_millis.map(Period::millis);
    assessment.starts_unheard =
        run.zip(old).is_some_and(|(run, old)| may_start_unheard(run, &old.recovery, &job.recovery));
    if !attempt.inputs.to.suits(&job.flink_version) {
        let message = format!(
            "to.flinkVersion does not match Flink {}, which would run the job.",
            job.flink_version
        );
        let fix = "Correct to.flinkVersion, or the image.";
        assessment.findings.push(Finding::error(Code::InvalidSpec, message).with_fix(fix));
    }
}

fn backend(attempt: &Attempt) -> Backend {
    let name = attempt.cluster.state_backend.to_lowercase();
    [("forst", Backend::ForSt), ("rocksdb", Backend::RocksDb), ("hashmap", Backend::HashMap)]
        .into_iter()
        .find_map(|(part, backend)| name.contains(part).then_some(backend))
        .unwrap_or(Backend::Other)
}
/// Such a job can commit before Savegate hears from it. So it must answer where the running one
/// does, and keep its checkpoints where that one's were seen, or their absence would prove nothing.
fn may_start_unheard(run: &Run, old: &RecoverySettings, new: &RecoverySettings) -> bool {
    let seen = run.checkpoint_directory.as_ref().filter(|_| run.checkpoint_id.is_some());
    let named = Run::next_checkpoint_directory(None, new.checkpoint_root.as_deref(), &run.job_id);
    new.retains_checkpoints
        && new.has_job_directory
        && new.rest_listener == old.rest_listener
        && seen.is_some_and(|seen| Some(seen) == named.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Origin;

    #[test]
    fn a_job_starts_unheard_only_where_its_predecessor_was_seen_to_checkpoint_and_answer() {
        let old = RecoverySettings {
            retains_checkpoints: true,
            has_job_directory: true,
            checkpoint_root: Some("s3://state/checkpoints/".into()),
            ..RecoverySettings::default()
        };
        let mut run = Run::new("job", Stage::Confirmed, Origin::Empty, Default::default());
        run.checkpoint_directory = Some("s3://state/checkpoints/job".into());
        assert!(!may_start_unheard(&run, &old, &old), "the directory is only a guess");
        run.checkpoint_id = Some(3);
        assert!(may_start_unheard(&run, &old, &old));

        let under =
            |root: &str| RecoverySettings { checkpoint_root: Some(root.into()), ..old.clone() };
        for root in ["s3://state/checkpoints/_entropy_", "s3://state/checkpoints-1800000000"] {
            assert!(!may_start_unheard(&run, &under(root), &under(root)), "{root}");
        }
        for new in [
            RecoverySettings { rest_listener: "9091".into(), ..old.clone() },
            RecoverySettings { retains_checkpoints: false, ..old.clone() },
            RecoverySettings { has_job_directory: false, ..old.clone() },
        ] {
            assert!(!may_start_unheard(&run, &old, &new), "{new:?}");
        }
    }
}
