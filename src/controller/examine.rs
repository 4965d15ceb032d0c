//! Gathers what the verdict on an attempt's savepoint needs.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::work::{self, Probed};
use super::{Context, policies, store};
use crate::api::{Attempt, Purpose, Role, SnapshotRef, Step};
use crate::gate::{ExternalState, Moment};
use crate::platform::{Platform, Platforms};
use crate::probe::SavedHeaders;
use crate::savepoint::{Connectors, Snapshot};
use crate::storage::{Depth, Loaded};
use crate::upgrade::{self, Code, Examined, Fault, Observation, Resource, Search, Work};

/// How long brokers and catalogs may keep a stopped job down.
const HASTY_DEADLINE: Duration = Duration::from_secs(3);

pub struct Examination<'a> {
    pub context: &'a Context,
    pub resource: &'a Resource,
    pub attempt: &'a Attempt,
    pub platforms: &'a Platforms,
    pub platform: &'a dyn Platform,
}

impl Examination<'_> {
    pub async fn answer(self) -> Result<Observation, Fault> {
        match self.examine().await {
            Err(fault) | Ok(Observation::Work(Work::Failed(fault)))
                if fault.finding.is(Code::SavepointUnsound) && self.attempt.step == Step::Gate =>
            {
                Ok(Observation::Damaged { finding: fault.finding, fallback: None })
            }
            Err(fault) if fault.finding.is(Code::SavepointUnsound) => Ok(Observation::Damaged {
                finding: fault.finding,
                fallback: self.newest_sound().await?,
            }),
            // It was read a moment ago, so another read is worth more than the probe's fault.
            Ok(Observation::Work(Work::Failed(fault)))
                if fault.finding.is(Code::SavepointUnsound)
                    || fault.is_of_the_store() && self.attempt.step != Step::Gate =>
            {
                Ok(Observation::Work(Work::Failed(fault.into_transient())))
            }
            answer => answer,
        }
    }

    pub async fn identify(self) -> Result<Observation, Fault> {
        let Self { context, resource, attempt, platform, .. } = self;
        let probed = match context.tasks.probed(resource, attempt).await {
            Ok(probed) => probed,
            Err(work) => return Ok(Observation::Work(work)),
        };
        let vertices = platform.flink()?.vertices(attempt.found_job_id()).await?;
        let vertices: Vec<_> = vertices.into_iter().map(|vertex| vertex.id).collect();
        let rules = policies::rules(context, resource, &attempt.inputs).await?;
        let graphs = (&probed.new, &vertices[..]);
        Ok(Observation::Assessed(upgrade::identify(
            resource,
            attempt,
            graphs,
            &rules,
            store::now(),
        )))
    }

    async fn examine(&self) -> Result<Observation, Fault> {
        let Self { context, resource, attempt, platforms, .. } = *self;
        let savepoint = match attempt.purpose {
            Purpose::Savepoint => attempt.fallbacks.last(),
            _ => resource.status.savepoint.as_ref(),
        };
        let path = savepoint.map_or("", |savepoint| &savepoint.path);
        if attempt.purpose == Purpose::Savepoint {
            let loaded = work::read(platforms, path, Depth::Headers).await?;
            let mut probed = None;
            if upgrade::may_lack_timers(attempt, &loaded.snapshot) {
                match context.tasks.probed(resource, attempt).await {
                    Ok(done) => probed = Some(done),
                    Err(work) => return Ok(Observation::Work(work)),
                }
            }
            return self.assess(&loaded, probed.as_deref(), false).await;
        }
        if upgrade::needs_no_gate(attempt) {
            let checks_data =
                attempt.role == Role::Old && attempt.inputs.connectors != Default::default();
            let depth = if checks_data { Depth::Headers } else { Depth::Files };
            return self
                .assess(&work::read(platforms, path, depth).await?, None, checks_data)
                .await;
        }
        let probed = match context.tasks.probed(resource, attempt).await {
            Err(work) if work == Work::Running || attempt.step == Step::Gate => {
                return Ok(Observation::Work(work));
            }
            probed => probed,
        };
        if let (Purpose::FirstStart, Ok(probed)) = (attempt.purpose, &probed) {
            return self.first_start(probed).await;
        }
        if let (Step::Gate, Ok(probed @ Probed { loaded: Some(loaded), .. })) =
            (&attempt.step, probed.as_deref())
        {
            return self.assess(loaded, Some(probed), true).await;
        }
        // The reports on the trial hold for the final savepoint too, if that has the same states.
        let loaded = work::read(platforms, path, Depth::Headers).await?;
        let known = context.tasks.last_probe(resource, attempt);
        let holds = |it: &Arc<Probed>| {
            it.saved == SavedHeaders::of(&loaded.snapshot)
                && (probed.is_ok()
                    || !upgrade::needs_final_sample(
                        attempt,
                        &resource.status,
                        (&loaded.snapshot, &it.new, it.old.as_ref()),
                    ))
        };
        match known.filter(holds) {
            Some(probed) => self.assess(&loaded, Some(&probed), true).await,
            None => Ok(Observation::Work(probed.err().unwrap_or(Work::NotStarted))),
        }
    }

    async fn first_start(&self, probed: &Probed) -> Result<Observation, Fault> {
        let (snapshot, connectors) = Default::default();
        let job = probed.new.description();
        let strays = super::strays::find(self.platforms.storage(), self.attempt, job).await?;
        self.conclude(Examined { strays, ..examined(&snapshot, &connectors, Some(probed)) }).await
    }

    async fn assess(
        &self,
        loaded: &Loaded,
        probed: Option<&Probed>,
        checks_data: bool,
    ) -> Result<Observation, Fault> {
        let mut seen = examined(&loaded.snapshot, &loaded.connectors, probed);
        seen.written_at = loaded.written.and_then(|time| Timestamp::try_from(time).ok());
        if checks_data {
            seen.external_state = Some(self.external_state(loaded).await);
        }
        self.conclude(seen).await
    }

    async fn conclude(&self, mut seen: Examined<'_>) -> Result<Observation, Fault> {
        let Self { context, resource, attempt, platform, .. } = *self;
        if attempt.step == Step::Gate && seen.new.is_some() && attempt.purpose != Purpose::Savepoint
        {
            if attempt.is_restore() {
                let search = Search::new(&attempt.inputs.target, resource.status.line.as_ref());
                seen.survey = Some(platform.survey(&attempt.inputs, &search).await?);
            }
            // A cluster that is down shows no slots, and that must not keep it so.
            seen.slots = platform
                .slots(attempt)
                .await
                .ok()
                .flatten()
                .filter(|_| attempt.purpose != Purpose::Suspend);
            seen.rules = Some(policies::rules(context, resource, &attempt.inputs).await?);
        }
        upgrade::assess(resource, attempt, seen, store::now()).map(Observation::Assessed)
    }

    async fn external_state(&self, loaded: &Loaded) -> Result<ExternalState, Fault> {
        let Self { resource, attempt, platforms, .. } = *self;
        let look = platforms.external_state(
            &resource.namespace,
            &attempt.inputs.connectors,
            &loaded.connectors,
        );
        if upgrade::moment(attempt) != Moment::AfterStop {
            return look.await;
        }
        let late =
            |_| Err(Fault::transient(Code::ConnectorUnreachable, "They did not answer in time."));
        tokio::time::timeout(HASTY_DEADLINE, look).await.unwrap_or_else(late)
    }

    async fn newest_sound(&self) -> Result<Option<SnapshotRef>, Fault> {
        for candidate in self.attempt.fallbacks.iter().rev() {
            match work::read(self.platforms, &candidate.path, Depth::Files).await {
                Ok(_) => return Ok(Some(candidate.clone())),
                Err(fault) if fault.is_permanent() => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(None)
    }
}

fn examined<'a>(
    snapshot: &'a Snapshot,
    connectors: &'a Connectors,
    probed: Option<&'a Probed>,
) -> Examined<'a> {
    Examined {
        snapshot,
        connectors,
        written_at: None,
        new: probed.map(|probed| &probed.new),
        old: probed.and_then(|probed| probed.old.as_ref()),
        external_state: None,
        slots: None,
        survey: None,
        strays: Vec::new(),
        rules: None,
    }
}
