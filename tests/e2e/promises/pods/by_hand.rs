//! What people do to the job behind Savegate's back, in the way that each platform offers.

use super::cluster::{args, args_aside, job_manager_args};
use super::*;
use crate::apache;

impl Cluster<'_> {
    /// Suspends the job that runs `release`. Gives the savepoint, and what a resume adds to a spec.
    pub fn suspend(&self, release: &Value) -> (String, Value) {
        if self.platform == Platform::Deployment {
            let path = apache::suspend(self.t, self.platform.resource());
            return (text(&path).to_owned(), restoring(text(&path)));
        }
        let status = self.t.apply(&edited(release, json!({"suspend": true}))).wait_for("Suspended");
        (text(&status["suspendedAt"]["path"]).to_owned(), json!({}))
    }

    /// Ends the job with no savepoint, so that nothing starts it again.
    pub fn take_down(&self, job: &Job) {
        if self.platform == Platform::Application {
            cancel(job);
            return self.scale_application(0);
        }
        // The operator would start a job again that is cancelled over REST.
        self.edit_job(json!({"state": "suspended", "upgradeMode": "last-state"}));
        job.wait_for("CANCELED");
        self.edit_job(json!({"upgradeMode": "savepoint"}));
    }

    /// Starts a job that is down with no state, and waits for its first checkpoint.
    pub fn start_empty(&self, old: &Job) -> Job {
        let args = args_aside("empty", &[]);
        match self.platform {
            Platform::Application => self.restart_application(&[], &args),
            _ => {
                self.edit_job(json!({"state": "running", "upgradeMode": "stateless", "args": args}))
            }
        }
        let job = self.job_after(old);
        if self.platform != Platform::Application {
            self.edit_job(json!({"upgradeMode": "savepoint"}));
        }
        job.checkpoint();
        job
    }

    /// Starts the version `by-hand` from the savepoint with which `old` was stopped.
    pub fn start_from(&self, old: &Job, savepoint: &str) -> Job {
        let args = args("by-hand", &[]);
        match self.platform {
            Platform::Application => {
                self.restart_application(&["--fromSavepoint", savepoint], &args)
            }
            Platform::SessionJob => return self.submit(&args, Some(savepoint)),
            Platform::Deployment => {
                eventually("the operator to note the savepoint", || {
                    let status = &self.t.get(self.platform.resource())["status"]["jobStatus"];
                    (status["upgradeSavepointPath"] == savepoint).then_some(())
                });
                self.edit_job(json!({"args": args}));
            }
        }
        self.job_after(old)
    }

    /// Runs a job on the session cluster, past the operator.
    pub fn submit(&self, args: &Value, savepoint: Option<&str>) -> Job {
        let jar = format!("file://{}", self.flink.jar("counter").display());
        must(self.flink.submit(&json!({"jar": jar, "args": args}), savepoint)).running()
    }

    pub fn edit_job(&self, job: Value) {
        apache::edit_as(self.t, "owner", self.platform.resource(), json!({"job": job}));
    }

    /// Points the Service's REST port at another of the JobManager's ports. The job runs on.
    pub fn route_rest_to(&self, port: u16) {
        let patch = json!({"spec": {"ports": [{"port": 8081, "targetPort": port}]}}).to_string();
        must(self.t.kubectl(&["patch", "service", self.platform.service(), "--patch", &patch]));
    }

    fn restart_application(&self, options: &[&str], args: &Value) {
        self.scale_application(0);
        let container = json!({"name": "flink", "args": job_manager_args(options, args)});
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        must(self.t.kubectl(&["patch", application::JOB_MANAGER, "--patch", &patch.to_string()]));
        self.scale_application(1);
    }

    fn scale_application(&self, replicas: usize) {
        let count = format!("--replicas={replicas}");
        must(self.t.kubectl(&[
            "scale",
            &count,
            application::JOB_MANAGER,
            application::TASK_MANAGER,
        ]));
        eventually("the pods to follow", || {
            // A standby's pods have the label too, and no ReplicaSet.
            let is_owned = |pod: &&Value| {
                pod["metadata"]["ownerReferences"].to_string().contains("ReplicaSet")
            };
            let has_followed =
                |app| application::pods(self.t, app).iter().filter(is_owned).count() == replicas;
            ["orders-jobmanager", "orders-taskmanager"].into_iter().all(has_followed).then_some(())
        });
    }
}
