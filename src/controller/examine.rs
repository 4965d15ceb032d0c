//! Reads an attempt's savepoint, and has the gate, the data's checks and the policies judge it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Context, lock, policies, store};
use crate::api::{Attempt, Finding, Purpose, Role, SnapshotRef, Step};
use crate::gate::{self, DataCase, Description, ExternalState, Moment, Report};
use crate::platform::{Platform, Platforms};
use crate::probe::SavedHeaders;
use crate::storage::{Depth, Loaded, Location};
use crate::upgrade::{self, Assessment, Code, Fault, Observation, Resource, Search};

/// How long brokers and catalogs may keep a stopped job down.
const HASTY_DEADLINE: Duration = Duration::from_secs(3);

/// The probe's reports on each attempt, kept so that it need not run again while the job is down.
#[derive(Default)]
pub struct Reports(Mutex<HashMap<String, Arc<Described>>>);

struct Described {
    attempt: String,
    saved: SavedHeaders,
    new: Report,
    old: Option<Report>,
}

impl Reports {
    pub fn new_version(&self, key: &str, attempt: Option<&Attempt>) -> Option<Description> {
        let known = lock(&self.0).get(key).cloned()?;
        known
            .new
            .description()
            .filter(|_| attempt.is_some_and(|it| it.id == known.attempt))
            .cloned()
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }
}

pub struct Examination<'a> {
    pub context: &'a Context,
    pub resource: &'a Resource,
    pub attempt: &'a Attempt,
    pub platforms: &'a Platforms,
    pub target: &'a dyn Platform,
}

impl Examination<'_> {
    pub async fn answer(self) -> Result<Observation, Fault> {
        let Self { resource, attempt, .. } = self;
        let savepoint = match attempt.purpose {
            Purpose::Savepoint => attempt.fallbacks.last(),
            _ => resource.status.savepoint.as_ref(),
        };
        let path = savepoint.map_or("", |savepoint| &savepoint.path);
        let whole_is_enough = upgrade::needs_no_gate(attempt);
        let rolls_back = attempt.role == Role::Old;
        let checks_data = rolls_back && attempt.inputs.connectors != Default::default();
        let depth = if whole_is_enough && !checks_data { Depth::Files } else { Depth::Headers };
        let loaded = match self.read(path, depth).await {
            Ok(loaded) => loaded,
            Err(fault) if fault.finding.code == Code::SavepointUnsound.as_ref() => {
                let fallback = self.newest_sound().await?;
                return Ok(Observation::Unsound { finding: *fault.finding, fallback });
            }
            Err(fault) => return Err(fault),
        };
        if !whole_is_enough {
            return self.assess(&loaded).await.map(Observation::Assessed);
        }
        let mut assessment = Assessment::sound(&loaded.snapshot);
        if checks_data {
            assessment.findings = self.judge_data(&loaded, None).await?;
        }
        Ok(Observation::Assessed(assessment))
    }

    async fn assess(&self, loaded: &Loaded) -> Result<Assessment, Fault> {
        let Self { resource, attempt, target, .. } = *self;
        let reports = self.describe(SavedHeaders::of(&loaded.snapshot)).await?;
        if attempt.is_restore() && attempt.step == Step::Gate {
            let search = Search::new(&attempt.inputs, &resource.status);
            upgrade::still_needs_restore(attempt, &target.survey(&attempt.inputs, &search).await?)?;
            self.check_retained(&loaded.directory.to_string()).await?;
        }
        let (new, old) = (&reports.new, reports.old.as_ref());
        let mut assessment = upgrade::assess(attempt, &resource.status, &loaded.snapshot, new, old);
        match self.judge_data(loaded, Some(&reports)).await {
            Ok(findings) => assessment.findings.extend(findings),
            Err(fault) if fault.is_permanent() => assessment.findings.push(*fault.finding),
            Err(fault) => return Err(fault),
        }
        if let (Step::Gate, Some(job)) = (attempt.step, new.description()) {
            self.apply_policies(loaded, job, &mut assessment).await?;
        }
        Ok(assessment)
    }

    /// The restore begins by cancelling the failing job, which may take its checkpoints along.
    async fn check_retained(&self, path: &str) -> Result<(), Fault> {
        let (owner, snapshot) =
            (self.attempt.old_job_id.as_ref(), SnapshotRef::at(path.into(), None));
        let Some(job) = owner.filter(|job| snapshot.is_checkpoint_of(job)) else {
            return Ok(());
        };
        let flink = self.target.flink()?;
        // An application's job is never cancelled: its pods go, and HA keeps what it had.
        let is_application = self.attempt.inputs.target.application.is_some();
        if flink.retains_checkpoints(job).await?
            || (is_application && flink.settings().await?.high_availability)
        {
            return Ok(());
        }
        Err(Fault::permanent(
            Code::CheckpointNotRetained,
            format!("Flink would delete {path} when job {job} is cancelled."),
            "Name a savepoint in restoreFrom.path, or a copy of that checkpoint if it is not \
             incremental. Give the next version RETAIN_ON_CANCELLATION.",
        ))
    }

    async fn apply_policies(
        &self,
        loaded: &Loaded,
        job: &Description,
        assessment: &mut Assessment,
    ) -> Result<(), Fault> {
        let Self { context, resource, attempt, .. } = *self;
        let policies = policies::read(context, resource, &attempt.inputs).await?;
        let shares_cluster = attempt.inputs.target.shares_cluster();
        let all = [&resource.status.findings[..], &assessment.findings].concat();
        assessment.findings.extend(policies.judge_job(job, &loaded.snapshot, shares_cluster));
        assessment.findings.extend(policies.refuse_warnings(&all));
        let plan = upgrade::plan(resource, attempt, &all, &job.flink_version);
        let clearance = policies::clearance(context, resource, &policies, &plan).await?;
        assessment.plan = Some(Box::new((plan, clearance)));
        Ok(())
    }

    async fn judge_data(
        &self,
        loaded: &Loaded,
        reports: Option<&Described>,
    ) -> Result<Vec<Finding>, Fault> {
        let Self { resource, attempt, platforms, .. } = *self;
        let moment = upgrade::moment(attempt, &resource.status);
        let (namespace, access) = (&resource.namespace, &attempt.inputs.connectors);
        let look = platforms.external_state(namespace, access, &loaded.connectors);
        let (external_state, unchecked) = match moment {
            Moment::AfterStop => match tokio::time::timeout(HASTY_DEADLINE, look).await {
                Ok(Ok(external_state)) => (external_state, None),
                Ok(Err(fault)) => (ExternalState::default(), Some(fault.to_string())),
                Err(_) => (ExternalState::default(), Some("They took too long.".to_owned())),
            },
            _ => (look.await?, None),
        };
        let written = loaded.written.and_then(|time| Timestamp::try_from(time).ok());
        let jobs: Vec<_> =
            attempt.old_job_id.iter().chain([&attempt.new_job_id]).cloned().collect();
        let mut findings = gate::judge_data(&DataCase {
            snapshot: &loaded.snapshot,
            connectors: &loaded.connectors,
            millis: written.map(|time| time.as_millisecond()),
            new: reports.and_then(|reports| reports.new.description()),
            old: reports.and_then(|reports| reports.old.as_ref()?.description()),
            external_state: &external_state,
            jobs: &jobs,
            moment,
        });
        findings.extend(unchecked.map(|why| {
            let message =
                format!("Brokers and catalogs were not asked again after the stop. {why}");
            Finding::warning(Code::DataUnchecked, message)
        }));
        Ok(findings)
    }

    async fn read(&self, path: &str, depth: Depth) -> Result<Loaded, Fault> {
        let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
        let location = Location::parse(path).map_err(fault)?;
        self.platforms.storage().read_snapshot(&location, depth).await.map_err(fault)
    }

    async fn newest_sound(&self) -> Result<Option<SnapshotRef>, Fault> {
        for candidate in self.attempt.fallbacks.iter().rev() {
            match self.read(&candidate.path, Depth::Files).await {
                Ok(_) => return Ok(Some(candidate.clone())),
                Err(fault) if fault.is_permanent() => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(None)
    }

    async fn describe(&self, saved: SavedHeaders) -> Result<Arc<Described>, Fault> {
        let Self { context, attempt, target, .. } = *self;
        let key = store::key_of(self.resource);
        let known = lock(&context.reports.0).get(&key).cloned();
        if let Some(known) = known.filter(|it| it.attempt == attempt.id && it.saved == saved) {
            return Ok(known);
        }
        tracing::info!("running the probe");
        let (new, old) = tokio::try_join!(
            target.describe(attempt, Role::New, &saved),
            target.describe(attempt, Role::Old, &saved),
        )?;
        let new = new.unwrap_or(Report::Unavailable { error: "the target gave no report".into() });
        let described = Arc::new(Described { attempt: attempt.id.clone(), saved, new, old });
        lock(&context.reports.0).insert(key, described.clone());
        Ok(described)
    }
}
