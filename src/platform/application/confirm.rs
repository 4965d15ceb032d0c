//! A started job, as Flink and the pods tell it together.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::client::Workloads;
use super::stop::JobManagers;
use super::workload::Workload;
use super::{Application, Side, check_unedited, restart, standby};
use crate::api::{Attempt, Role};
use crate::platform::pods::{self, Restarts};
use crate::platform::{pod_progress, running};
use crate::storage::Location;
use crate::upgrade::{self, Checkpoints, Code, Fault, JobState, JobView};

/// What the JobManager of the started job says, and how far it can be believed.
struct Account<'a> {
    answer: Result<JobView, Fault>,
    history: History,
    job_managers: Pods<'a>,
}

impl<'a> Account<'a> {
    async fn of(
        app: &Application,
        workloads: &'a Workloads,
        attempt: &Attempt,
    ) -> Result<Self, Fault> {
        let flink = match attempt.uses_standby() {
            true => standby::flink(app, attempt).await?,
            false => app.flink.clone(),
        };
        // Asked first, so that a restart that the pods do not show cannot be behind the answer.
        let answer = flink.job(attempt.job_id()).await.map_err(Fault::from);
        let job_managers = Pods::of(app, &workloads.job_manager, attempt).await?;
        let is_blank = answer.as_ref().is_ok_and(|view| {
            view.state != JobState::Failed && view.checkpoints.iter().any(Checkpoints::is_blank)
        });
        let history = match job_managers.starts_with_workers(&workloads.task_manager, attempt) {
            None => History::NothingRan,
            Some(0) if is_blank && flink.settings().await?.adaptive => History::Unknown,
            Some(0) => History::Whole,
            Some(_) if answer.is_err() => History::Unknown,
            Some(_) if flink.settings().await?.high_availability => History::Recovered,
            Some(_) => History::Lost,
        };
        Ok(Self { answer, history, job_managers })
    }
}

pub async fn observe(app: &Application, attempt: &Attempt) -> Result<JobView, Fault> {
    let workloads = app.load().await?;
    check_unedited(&workloads, attempt, attempt.role)?;
    if may_start_workers_at_once(app, &workloads, attempt).await? {
        return Ok(JobView { pods: upgrade::Pods::NeedTaskManagers, ..JobView::default() });
    }
    let Account { answer, history, job_managers } = Account::of(app, &workloads, attempt).await?;
    if history == History::Lost {
        let message = "The JobManager restarted without high availability, which rewinds the job.";
        return Err(Fault::permanent(
            Code::HistoryLost,
            message,
            "Look at the JobManager's pod to find out why it restarted.",
        ));
    }
    let mut view = match answer {
        Ok(view) if view.state != JobState::Missing => view,
        Ok(_) => troubled("The JobManager is up and does not have the job".into()),
        Err(fault) => {
            let silent = history != History::NothingRan && job_managers.any_runs;
            JobView { silent, ..troubled(fault.finding.message) }
        }
    };
    if view.name.is_some() && view.state.is_active() && !attempt.uses_standby() {
        let mut jobs = app.flink.jobs().await?;
        jobs.retain(|job| job.state().is_active());
        if let Some(other) = jobs.iter().find(|job| job.id != attempt.job_id()) {
            view.dead_end = true;
            view.trouble = Some(format!("its JobManager has recovered job {} as well", other.id));
        } else if history == History::NothingRan && jobs.iter().any(|job| !job.is_initializing()) {
            view.pods = upgrade::Pods::NeedTaskManagers;
        }
    }
    view.checkpoints = history.checkpoints(view.checkpoints);
    if view.name.is_none() && has_no_checkpoint(app, attempt).await {
        view.checkpoints = Some(Checkpoints::default());
    }
    let workers = Pods::of(app, &workloads.task_manager, attempt).await?;
    // A TaskManager's crash is usually a restart of the job too.
    let worker_restarts = workers.restarts.values().copied().max().unwrap_or(0);
    view.restarts = view.restarts.max(worker_restarts) + job_managers.crashes();
    let both = [&job_managers, &workers];
    let all = [&job_managers.pods[..], &workers.pods].concat();
    if let Some(cause) = pod_progress::find_dead_end(&app.client.kube, &all).await? {
        (view.dead_end, view.trouble) = (true, Some(cause));
    } else if view.name.is_none() || view.trouble.is_none() {
        view.trouble = both.iter().find_map(|pods| pods.trouble()).or(view.trouble);
    }
    if attempt.uses_standby() && !standby::is_handed_over(app, &workloads, attempt).await? {
        let contested = standby::scaled_up_by_others(&workloads, attempt).is_some();
        view.pods = upgrade::Pods::NeedOwners { contested };
    }
    Ok(view)
}

/// Whether the found job can be cancelled over REST as well, so that it need not run on while its
/// TaskManagers shut down. Only a JobManager that Savegate has started stays up after that.
pub async fn may_cancel(
    app: &Application,
    workloads: &Workloads,
    attempt: &Attempt,
    job_id: &str,
) -> Result<bool, Fault> {
    let renderer = Side::JobManager.renderer(&attempt.cluster);
    let is_ours =
        renderer.start_of(&workloads.job_manager.previous(attempt)).is_some_and(|id| id == job_id);
    Ok(is_ours
        && attempt.cancels_at_once(job_id)
        && !attempt.found_checkpoints.unretained
        && !app.client.pods(&workloads.task_manager).await?.iter().any(pods::has_stop_hook))
}

/// A job counts as cancelled once it has no TaskManagers, or is about to lose them and has ended.
pub async fn observe_cancel(
    app: &Application,
    attempt: &Attempt,
    job_id: &str,
) -> Result<JobView, Fault> {
    let (workloads, spared) =
        (app.load().await?, Some(attempt.job_id()).filter(|id| *id != job_id));
    let cancelled = JobView { state: JobState::Cancelled, ..JobView::default() };
    if workloads.task_manager.is_scaled_down()
        && may_cancel(app, &workloads, attempt, job_id).await?
    {
        let state =
            tokio::time::timeout(running::HASTY_DEADLINE, app.flink.job_state(job_id)).await;
        if matches!(state, Ok(Ok(JobState::Cancelled))) {
            return Ok(cancelled);
        }
    }
    if !restart::are_gone(app, &[&workloads.task_manager], spared).await? {
        return Ok(JobView::default());
    }
    if spared.is_some() && attempt.needs_a_copy() {
        let is_same = JobManagers::of(app, &workloads, attempt).await?.starts == 0;
        let told = if is_same { app.flink.job(job_id).await?.checkpoints } else { None };
        return Ok(JobView { checkpoints: told, ..cancelled });
    } else if spared.is_some() {
        return Ok(cancelled);
    }
    let Account { answer, history, job_managers } = Account::of(app, &workloads, attempt).await?;
    let trouble = answer.as_ref().err().map(Fault::to_string);
    let mut checkpoints = history.checkpoints(answer.ok().and_then(|view| view.checkpoints));
    if checkpoints.is_none() && has_no_checkpoint(app, attempt).await {
        checkpoints = Some(Checkpoints::default());
    }
    let silent = trouble.is_some() && checkpoints.is_none();
    Ok(JobView { silent, trouble, restarts: job_managers.crashes(), checkpoints, ..cancelled })
}

/// Otherwise they wait until the JobManager has read the savepoint, so that one which crashes is
/// known to have committed nothing. Here the store would tell.
async fn may_start_workers_at_once(
    app: &Application,
    workloads: &Workloads,
    attempt: &Attempt,
) -> Result<bool, Fault> {
    if attempt.uses_standby() || workloads.task_manager.was_started_for(attempt.job_id()) {
        return Ok(false);
    }
    // Other labels, ports or mounts could keep its answers from us.
    let (workload, renderer) =
        (&workloads.job_manager, Side::JobManager.renderer(&attempt.cluster));
    if renderer.without_code(&workload.previous(attempt))?
        != renderer.without_code(&workload.shape())?
    {
        return Ok(false);
    }
    // The pod must be known, or its start would count as a restart.
    let job_managers = Pods::of(app, &workloads.job_manager, attempt).await?;
    let is_new = !job_managers.pods.is_empty() && job_managers.crashes() == 0;
    Ok(is_new && has_no_checkpoint(app, attempt).await)
}

/// Whether the store shows that the new version has completed none. Only in the savepoints' bucket
/// is the controller known to see what Flink writes.
async fn has_no_checkpoint(app: &Application, attempt: &Attempt) -> bool {
    let list = async {
        let root = attempt.checkpoint_root.as_deref();
        let root = root.filter(|_| attempt.starts_unheard && attempt.role == Role::New)?;
        let directory = Location::parse(root).ok()?.join(attempt.job_id());
        directory.shares_bucket_with(&Location::parse(&attempt.directory).ok()?).then_some(())?;
        app.platforms.storage.find_snapshots(&directory).await.ok()
    };
    list.await.is_some_and(|found| found.is_empty())
}

fn troubled(cause: String) -> JobView {
    JobView { trouble: Some(cause), ..JobView::default() }
}

/// How much of the job's life the JobManager can speak for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum History {
    /// No TaskManager has been started.
    NothingRan,
    Whole,
    /// It has restarted, and HA has given it the job's latest checkpoint.
    Recovered,
    /// It has restarted and does not answer, or its adaptive scheduler shows nothing for want of slots.
    Unknown,
    Lost,
}

impl History {
    fn checkpoints(self, told: Option<Checkpoints>) -> Option<Checkpoints> {
        match self {
            Self::NothingRan => Some(told.unwrap_or_default()),
            Self::Whole => told,
            Self::Recovered => told.filter(|told| told.restored.is_some()),
            Self::Unknown | Self::Lost => None,
        }
    }
}

/// The pods of one workload that were made for the job in question.
struct Pods<'a> {
    workload: &'a Workload,
    pods: Vec<Pod>,
    restarts: Restarts,
    any_runs: bool,
    /// Of a JobManager that stood by: how often it has restarted since, if its pod is still there.
    since_release: Option<i32>,
}

impl<'a> Pods<'a> {
    async fn of(
        app: &Application,
        workload: &'a Workload,
        attempt: &Attempt,
    ) -> Result<Self, Fault> {
        let line = workload.side.renderer(&attempt.cluster).line(&workload.shape())?;
        let mut pods = app.client.pods(workload).await?;
        pods.retain(|pod| pods::mentions(pod, attempt.job_id()));
        let mut since_release = None;
        if attempt.uses_standby() {
            let ours = standby::pods_of(app, workload, attempt.job_id()).await?;
            // The spares of the hand-over are deleted as they start, which is no crash.
            pods.retain(|pod| {
                !pods::is_leaving(pod) && ours.iter().all(|it| it.uid() != pod.uid())
            });
            if let (Side::JobManager, [pod]) = (workload.side, &ours[..]) {
                since_release = Some(standby::starts_since_release(pod, &line.container));
                pods.clear();
            }
            pods.extend(ours);
        }
        let restarts = pods::restarts(&pods, &line.container);
        let any_runs = pods.iter().any(|pod| pods::is_running(pod, &line.container));
        Ok(Self { workload, pods, restarts, any_runs, since_release })
    }

    /// How often these JobManagers have started anew since they had TaskManagers, if they had.
    fn starts_with_workers(&self, task_manager: &Workload, attempt: &Attempt) -> Option<i32> {
        if attempt.uses_standby() {
            return self.since_release.or(Some(1));
        }
        let memory = task_manager.memory.as_ref();
        let memory = memory.filter(|_| task_manager.was_started_for(attempt.job_id()))?;
        Some(pods::starts_between(&memory.job_managers, &self.restarts))
    }

    /// A Job replaces a failed pod where a Deployment restarts its container.
    fn crashes(&self) -> i32 {
        let failed = self.pods.iter().filter(|pod| pods::has_ended(pod)).map(|_| 1);
        self.restarts.values().copied().chain(failed).sum()
    }

    fn first(&self, cause: fn(&Pod) -> Option<String>) -> Option<String> {
        self.pods.iter().find_map(|pod| Some(format!("Pod {}: {}", pod.name_any(), cause(pod)?)))
    }

    fn trouble(&self) -> Option<String> {
        let mut conditions =
            self.workload.object["status"]["conditions"].as_array().into_iter().flatten();
        let refused = conditions.find(|condition| condition["type"] == "ReplicaFailure");
        let refused = refused.and_then(|condition| condition["message"].as_str()).map(String::from);
        [pod_progress::hindered, pods::crash, pods::restart, pods::unschedulable]
            .into_iter()
            .find_map(|cause| self.first(cause))
            .or(refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::SnapshotRef;

    #[test]
    fn a_silent_jobmanager_has_no_checkpoint_only_if_it_never_had_workers() {
        assert_eq!(History::NothingRan.checkpoints(None), Some(Checkpoints::default()));
        for history in [History::Whole, History::Recovered, History::Unknown] {
            assert_eq!(history.checkpoints(None), None, "{history:?}");
        }
    }

    #[test]
    fn a_restarted_jobmanager_is_believed_only_once_ha_has_restored_its_job() {
        let restored = Some(SnapshotRef::at("s3://savepoint".into(), None));
        let told = Some(Checkpoints { restored, ..Checkpoints::default() });
        assert_eq!(History::Recovered.checkpoints(told.clone()), told);
        assert_eq!(History::Recovered.checkpoints(Some(Checkpoints::default())), None);
        assert_eq!(History::Lost.checkpoints(told), None);
    }
}
