//! One pass of the stand-in over one resource: observe, then act on what the spec has changed.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{World, configuration};
use crate::harness::flink::Flink;
use crate::harness::{curl, edited, run};

const CANCEL_KEY: &str = "kubernetes.operator.job.upgrade.last-state.job-cancel.enabled";

struct Pass<'a> {
    world: &'a World,
    resource: &'a Value,
    spec: &'a Value,
    status: Value,
    /// `lastReconciledSpec`, which is null before the first deployment.
    last: Value,
}

pub fn reconcile(world: &World, resource: &Value) {
    let empty = json!({"jobStatus": {}, "reconciliationStatus": {"state": "UPGRADING"}});
    let status = resource.get("status").cloned().unwrap_or(empty);
    let recorded = status["reconciliationStatus"]["lastReconciledSpec"].as_str().unwrap_or("{}");
    let last = serde_json::from_str::<Value>(recorded).unwrap()["spec"].clone();
    let spec = &rescaled(world, resource);
    let mut pass = Pass { world, resource, spec, status, last };
    pass.observe();
    if let Err(error) = pass.act() {
        eprintln!("stand-in: {error}");
        pass.set(json!({"error": json!({"message": error}).to_string()}));
    }
    if pass.status != resource["status"] {
        pass.store();
    }
}

/// The autoscaler keeps its decision in a ConfigMap, and lays it over the spec in memory alone.
fn rescaled(world: &World, resource: &Value) -> Value {
    let (name, spec) = (resource["metadata"]["name"].as_str().unwrap(), &resource["spec"]);
    if !configuration(spec)
        .get("job.autoscaler.enabled")
        .is_some_and(|it| it == true || it == "true")
    {
        return spec.clone();
    }
    let state = world.get(&format!("api/v1/{{}}/configmaps/autoscaler-{name}"));
    let overrides = &state["data"]["parallelismOverrides"];
    edited(
        spec,
        json!({"flinkConfiguration": {"pipeline.jobvertex-parallelism-overrides": overrides}}),
    )
}

impl Pass<'_> {
    fn observe(&mut self) {
        if self.last.is_null() {
            return;
        }
        if let Some(status) = self.cluster().map(|cluster| cluster.status()) {
            self.set(json!({"jobManagerDeploymentStatus": status}));
        }
        let Some(id) = self.job_id().filter(|_| self.last["job"]["state"] == "running") else {
            return;
        };
        let reply = self.flink().request("GET", &format!("/jobs/{id}/status"), None);
        let Some(state) = reply.ok().and_then(|it| it["status"].as_str().map(str::to_owned)) else {
            if !self.has_ended() {
                self.set(json!({"jobStatus": {"state": "RECONCILING"}}));
            }
            return;
        };
        self.set(json!({"jobStatus": {"state": state}}));
        if state == "CANCELED" {
            self.remember(edited(&self.last, json!({"job": {"state": "suspended"}})));
        }
        if self.has_ended() {
            let history = self.flink().request("GET", &format!("/jobs/{id}/checkpoints"), None);
            let latest = history.unwrap_or_default()["latest"].clone();
            let snapshots = ["restored", "completed", "savepoint"].map(|kind| &latest[kind]);
            let newest = snapshots.into_iter().max_by_key(|it| it["id"].as_i64()).unwrap();
            if let Some(path) = newest["external_path"].as_str() {
                self.set(json!({"jobStatus": {"upgradeSavepointPath": path}}));
            }
        }
    }

    fn act(&mut self) -> Result<(), String> {
        let job = &self.spec["job"];
        let initial = job["initialSavepointPath"].as_str();
        let wanted = job["state"].as_str().unwrap_or("running");
        let nonce = &job["savepointRedeployNonce"];
        let is_sized =
            !job["parallelism"].is_null() || !self.spec["taskManager"]["replicas"].is_null();
        if job.is_object() && !is_sized {
            return Err("Job parallelism must be larger than 0".into());
        }
        if self.spec["flinkVersion"].as_str() > Some("v2_2") {
            return Err("The operator does not know that flinkVersion".into());
        }
        let has_new_nonce =
            !nonce.is_null() && *nonce != self.last["job"]["savepointRedeployNonce"];
        if has_new_nonce && initial.is_none() && self.cluster().is_some() && !self.last.is_null() {
            return Err("A savepoint redeployment needs an initialSavepointPath".into());
        }
        if self.last.is_null() {
            if wanted == "running" && self.flink_is_ready() {
                self.deploy(initial)?;
                self.record(
                    "running",
                    if initial.is_some() { "savepoint" } else { "stateless" },
                    true,
                );
            }
        } else if has_new_nonce {
            self.discard()?;
            self.set(json!({"jobStatus": {"upgradeSavepointPath": initial}}));
            if wanted == "running" {
                self.deploy(initial)?;
            }
            self.record(wanted, "savepoint", true);
        } else if acting_part(self.spec) != acting_part(&self.last) {
            self.upgrade(wanted)?;
        } else {
            self.set(json!({"observedGeneration": self.resource["metadata"]["generation"]}));
        }
        Ok(())
    }

    fn upgrade(&mut self, wanted: &str) -> Result<(), String> {
        let asked = self.spec["job"]["upgradeMode"].as_str().unwrap_or("stateless");
        if self.last["job"]["state"] == "running" {
            let Some(mode) = self.suspend(asked)? else { return Ok(()) };
            self.record("suspended", mode, wanted == "suspended");
            self.store();
        }
        if wanted == "running" {
            let inherited = self.last["job"]["upgradeMode"].as_str().unwrap().to_owned();
            let mode = if asked == "stateless" { asked } else { &inherited };
            let path = self.status["jobStatus"]["upgradeSavepointPath"].clone();
            self.deploy(path.as_str().filter(|_| mode == "savepoint"))?;
            self.record("running", mode, true);
        }
        Ok(())
    }

    /// Gives the mode in which the job is to start again, once it has ended.
    fn suspend(&mut self, asked: &str) -> Result<Option<&'static str>, String> {
        let state = self.status["jobStatus"]["state"].as_str().unwrap_or_default().to_owned();
        let job = self.flink().job(&self.job_id().unwrap());
        let settings = configuration(self.spec);
        let available = settings.contains_key("high-availability.type");
        let cancels = !available || settings.get(CANCEL_KEY) == Some(&json!("true"));
        let (mode, keeps_cluster) = match (asked, state.as_str()) {
            ("stateless", _) => return self.discard().map(|()| Some("stateless")),
            _ if self.has_ended() => ("savepoint", true),
            (_, "CANCELLING") => return Ok(None),
            ("savepoint", "RUNNING") => {
                let directory = &self.world.defaults["execution.checkpointing.savepoint-dir"];
                let path = job.stop(directory.as_str().unwrap(), "CANONICAL")?;
                self.set(json!({"jobStatus": {"upgradeSavepointPath": path}}));
                ("savepoint", true)
            }
            (_, "RECONCILING") => match self.cluster() {
                Some(cluster) if cluster.never_started() => ("savepoint", false),
                Some(_) if available => ("last-state", false),
                _ => return Ok(None),
            },
            _ if cancels => {
                job.cancel()?;
                self.remember(edited(&self.last, json!({"job": {"upgradeMode": "savepoint"}})));
                let upgrading = json!({"state": "UPGRADING"});
                self.set(json!({"jobStatus": {"state": "CANCELLING"}, "reconciliationStatus": upgrading}));
                return Ok(None);
            }
            _ => ("last-state", false),
        };
        match self.cluster() {
            Some(cluster) if keeps_cluster && !cluster.is_standalone() => {}
            Some(_) => self.discard()?,
            None => self.set(json!({"jobStatus": {"jobId": null}})),
        }
        self.set(json!({"jobStatus": {"state": "FINISHED"}}));
        Ok(Some(mode))
    }

    /// Ends the job with no savepoint.
    fn discard(&mut self) -> Result<(), String> {
        if let Some(cluster) = self.cluster() {
            cluster.delete()?;
            self.set(json!({"jobManagerDeploymentStatus": "MISSING"}));
        } else {
            let _ = self.flink().job(&self.job_id().ok_or("The job has no ID.")?).cancel();
            self.set(json!({"jobStatus": {"jobId": null}}));
        }
        self.set(json!({"jobStatus": {"state": "FINISHED"}}));
        Ok(())
    }

    fn deploy(&mut self, savepoint: Option<&str>) -> Result<(), String> {
        let id = format!("{:032x}", RandomState::new().hash_one(0));
        if self.status["jobManagerDeploymentStatus"].as_str().is_some_and(|it| it != "MISSING") {
            self.discard()?;
        }
        self.set(json!({"jobStatus": {"jobId": id, "state": "RECONCILING"}}));
        self.store();
        let Some(cluster) = self.cluster() else { return self.submit(&id, savepoint) };
        cluster.create(&id, savepoint)?;
        self.set(json!({"jobManagerDeploymentStatus": "DEPLOYING"}));
        Ok(())
    }

    fn submit(&self, id: &str, savepoint: Option<&str>) -> Result<(), String> {
        let (job, flink) = (&self.spec["job"], self.flink());
        let uri = job["jarURI"].as_str().unwrap();
        let jar = self.world.jars.lock().unwrap().get(uri).cloned();
        let form = format!("jarfile=@\"{}\"", jar.ok_or(format!("Cannot fetch {uri}"))?.display());
        let reply = run(curl(&format!("{}/jars/upload", flink.url)).args(["--form", &form]))?;
        let uploaded: Value = serde_json::from_str(&reply).unwrap();
        let path =
            format!("/jars/{}", uploaded["filename"].as_str().unwrap().rsplit('/').next().unwrap());
        let request = json!({
            "jobId": id,
            "entryClass": job["entryClass"],
            "programArgsList": job["args"],
            "parallelism": job["parallelism"],
            "allowNonRestoredState": job["allowNonRestoredState"],
            "savepointPath": savepoint,
            "flinkConfiguration": configuration(self.spec),
        });
        let started = flink.request("POST", &format!("{path}/run"), Some(&request));
        flink.request("DELETE", &path, None).and(started).map(drop)
    }

    /// Notes the spec as acted on. Its `upgradeMode` there is how the job was, or will be, started.
    fn record(&mut self, state: &str, mode: &str, done: bool) {
        let job = json!({"job": {"state": state, "upgradeMode": mode}});
        self.remember(if self.spec["job"].is_object() {
            edited(self.spec, job)
        } else {
            self.spec.clone()
        });
        self.set(json!({
            "error": null,
            "observedGeneration": self.resource["metadata"]["generation"],
            "reconciliationStatus": {"state": if done { "DEPLOYED" } else { "UPGRADING" }},
        }));
    }

    fn remember(&mut self, spec: Value) {
        let text = json!({"spec": spec}).to_string();
        self.set(json!({"reconciliationStatus": {"lastReconciledSpec": text}}));
        self.last = spec;
    }

    fn set(&mut self, patch: Value) {
        self.status = edited(&self.status, patch);
    }

    fn store(&self) {
        self.world.write_status(self.resource, &self.status);
    }

    fn job_id(&self) -> Option<String> {
        self.status["jobStatus"]["jobId"].as_str().map(str::to_owned)
    }

    fn has_ended(&self) -> bool {
        let state = self.status["jobStatus"]["state"].as_str();
        matches!(state, Some("FINISHED" | "FAILED" | "CANCELED"))
    }

    fn name(&self) -> &str {
        self.resource["metadata"]["name"].as_str().unwrap()
    }

    /// A session job has none of its own.
    fn cluster(&self) -> Option<Cluster<'_>> {
        let uid = &self.resource["metadata"]["uid"];
        let cluster = Cluster { world: self.world, name: self.name(), spec: self.spec, uid };
        (self.resource["kind"] == "FlinkDeployment").then_some(cluster)
    }

    fn flink(&self) -> Flink {
        self.world.flink(self.spec["deploymentName"].as_str().unwrap_or(self.name()))
    }

    fn flink_is_ready(&self) -> bool {
        self.cluster().is_some() || self.flink().jobs("").is_ok()
    }
}

/// The spec without the fields that restart nothing when they alone change.
fn acting_part(spec: &Value) -> Value {
    let mut settings = configuration(spec);
    settings.retain(|key, _| {
        !key.starts_with("kubernetes.operator.") && !key.starts_with("job.autoscaler.")
    });
    let job = json!({
        "state": spec["job"]["state"].as_str().unwrap_or("running"),
        "upgradeMode": null,
        "initialSavepointPath": null,
        "savepointRedeployNonce": null,
        "allowNonRestoredState": null,
    });
    json!([edited(spec, json!({"job": job, "flinkConfiguration": null})), settings])
}
