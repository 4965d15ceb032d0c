//! Runs the probe as a Kubernetes Job, in a copy of a JobManager's pod.

mod manifest;
mod reach;

use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use kube::api::{DeleteParams, ListParams, LogParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::objects::create;
use super::pod_progress::{self, Progress};
use super::{ask_kubernetes, images, pods};
use crate::gate::Report;
use crate::probe::{self, Request};
use crate::upgrade::{Code, Fault};
pub use manifest::VOLUME;
use manifest::{ATTEMPT_LABEL, PROBE_LABEL};

const POLL: Duration = Duration::from_millis(500);
/// Well over what a kubelet keeps of a log.
const LARGEST_LOG: i64 = 64 << 20;

pub struct ProbeJob<'a> {
    pub attempt: &'a str,
    /// The object that runs the JobManager.
    pub target: &'a Value,
    /// The JobManager's pod template, and the name of Flink's container in it.
    pub template: &'a Value,
    pub container: &'a str,
    /// What prepares the container and then runs the rest of its arguments. Without a command,
    /// that is the image's entry point.
    pub entry_command: Option<&'a [String]>,
    pub entry_arguments: &'a [String],
    /// The job as `standalone-job` takes it. These stay in the pod's spec, where Kubernetes
    /// expands `$(VARIABLE)` as it does for the JobManager.
    pub arguments: &'a [String],
    pub request: &'a Request,
    /// How long the pod may take to start.
    pub timeout: Duration,
}

impl ProbeJob<'_> {
    /// Starts the Job unless it exists, and waits for its report.
    pub async fn run(&self, kube: &Client, namespace: &str) -> Result<Report, Fault> {
        super::secrets::learn_from_pod(kube, namespace, &self.template["spec"]).await;
        let (name, job_uid) = self.create(kube, namespace).await?;
        let pods: Api<Pod> = Api::namespaced(kube.clone(), namespace);
        let of_attempt = ListParams::default().labels(&format!("{ATTEMPT_LABEL}={}", self.attempt));
        let began = Instant::now();
        let mut unhindered_since = began;
        loop {
            let all = ask_kubernetes("list the probe's pods", pods.list(&of_attempt)).await?.items;
            let pod = all.iter().find(|pod| pod.labels().get(PROBE_LABEL) == Some(&name));
            // A quota or a node may have room for only one of the two probes at a time.
            if !pod.is_some_and(pods::is_scheduled) && all.iter().any(pods::takes_room) {
                unhindered_since = Instant::now();
            }
            let uid = pod.and_then(Pod::uid).unwrap_or_else(|| job_uid.clone());
            let events = pod_progress::events(kube, namespace, &uid).await?;
            let waited = began.elapsed();
            let (limit, cause) =
                match pod_progress::of(pod, self.container, &events, unhindered_since.elapsed()) {
                    Progress::Ended { pod: name, how } => {
                        let mut report = self.report(&pods, &name, &how).await?;
                        if let Report::Described(job) = &mut report {
                            job.images = images::digests(pod);
                        }
                        return Ok(report);
                    }
                    Progress::Stuck(cause) => return Err(failed(&cause)),
                    Progress::Starting(cause) => (self.timeout, cause),
                    Progress::Running => {
                        (self.timeout + self.request.timeout, "it still runs".into())
                    }
                };
            if waited > limit {
                return Err(failed(&format!("{cause}, after {} s", waited.as_secs())));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Gives the Job's name and UID.
    async fn create(&self, kube: &Client, namespace: &str) -> Result<(String, String), Fault> {
        let services: Api<Service> = Api::namespaced(kube.clone(), namespace);
        let services =
            ask_kubernetes("list Services", services.list(&ListParams::default())).await?;
        let manifests = self.manifests(&services.items);
        let jobs: Api<Job> = Api::namespaced(kube.clone(), namespace);
        create::<Job>(kube, namespace, "probe", manifests.job.clone()).await?;
        let job = ask_kubernetes("show the probe's Job", jobs.get(&manifests.name)).await?;
        let uid = job.uid().unwrap_or_default();
        create::<ConfigMap>(kube, namespace, "probe", manifests.config_map(&uid)).await?;
        for secret in manifests.secrets(&uid) {
            create::<Secret>(kube, namespace, "probe", secret).await?;
        }
        Ok((manifests.name, uid))
    }

    /// The rest of the log is not repeated, since an entry point may print its environment.
    async fn report(&self, pods: &Api<Pod>, pod: &str, how: &str) -> Result<Report, Fault> {
        let container = Some(self.container.to_owned());
        // Not by lines, since the kubelet counts each piece into which a runtime cuts a long one.
        let all = LogParams { container, limit_bytes: Some(LARGEST_LOG), ..LogParams::default() };
        let log = ask_kubernetes("show the probe's log", pods.logs(pod, &all)).await?;
        match probe::report_from_output(&log) {
            Some(Ok(report)) => Ok(report),
            Some(Err(error)) => Err(failed(&error.to_string())),
            None => Err(failed(&format!(
                "{how} and gave no report. The image needs sh, java and Flink in FLINK_HOME, and \
                 an entry point that runs a command it does not know"
            ))),
        }
    }
}

fn failed(cause: &str) -> Fault {
    Fault::permanent(
        Code::ProbePodFailed,
        format!(
            "The probe's pod, a copy of the JobManager's, failed: {}.",
            cause.trim_end_matches('.')
        ),
        "Correct `to`. Or remove the cause in the namespace, and change retryNonce.",
    )
}

/// Deletes an attempt's Jobs, and with them their pods and files.
pub async fn clean_up(kube: &Client, namespace: &str, attempt: &str) -> Result<(), Fault> {
    let jobs: Api<Job> = Api::namespaced(kube.clone(), namespace);
    let ours = ListParams::default().labels(&format!("{ATTEMPT_LABEL}={attempt}"));
    for job in ask_kubernetes("list the probe's Jobs", jobs.list_metadata(&ours)).await? {
        let (name, params) = (job.name_any(), DeleteParams::background());
        ask_kubernetes("delete the probe's Job", jobs.delete(&name, &params)).await?;
    }
    Ok(())
}
