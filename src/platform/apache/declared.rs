//! `to.spec`: the resource is Savegate's to create, and to keep as Git has it.

use serde_json::{Map, Value, json};

use super::configuration::{self, Configuration};
use super::edits;
use super::resource::{Kind, OperatorResource};
use crate::api::{Finding, SAVEPOINT_KEYS, Severity, Version};
use crate::upgrade::Code;

/// Savegate sets these for each start, so they stay as they are.
const OURS: [&str; 5] = [
    "state",
    "upgradeMode",
    "initialSavepointPath",
    "savepointRedeployNonce",
    "allowNonRestoredState",
];
/// The operator restarts nothing for a change of these.
const QUIET_FIELDS: [&str; 3] =
    ["savepointTriggerNonce", "checkpointTriggerNonce", "autoscalerResetNonce"];
const QUIET_KEYS: [&str; 2] = ["job.autoscaler.", "kubernetes.operator."];
/// Flink 2.3 takes either name.
const CHECKPOINT_KEYS: [&str; 2] = ["execution.checkpointing.dir", "state.checkpoints.dir"];
/// The tool that applied the resource until now would delete it, and its job, once it leaves Git.
const KEEP: [(&str, &str); 4] = [
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

impl OperatorResource {
    /// What to create in the place of a resource that is missing. It starts nothing.
    pub fn planned(kind: Kind, name: &str, to: &Version) -> Self {
        let object = json!({
            "apiVersion": "flink.apache.org/v1beta1",
            "kind": format!("{kind:?}"),
            "metadata": {"name": name, "annotations": Map::from_iter(KEEP.map(|(key, it)| (key.into(), it.into())))},
            "spec": {"job": {"state": "suspended", "upgradeMode": "savepoint"}},
        });
        let mut planned = Self { kind, object };
        planned.object["spec"] = planned.spec_for(to);
        planned
    }

    /// With all of `to.spec` that restarts nothing, if that is not how it is.
    pub fn declared(&self, to: &Version) -> Option<Self> {
        if to.spec.is_empty()
            || !self.spec()["job"].is_object()
            || !self.record().temporary.is_empty()
        {
            return None;
        }
        let (wanted, mut object) = (self.spec_for(to), self.object.clone());
        let spec = &mut object["spec"];
        let mut job = |field, value| edits::set(spec, &["job", field], value);
        QUIET_FIELDS.into_iter().for_each(|field| job(field, wanted["job"][field].clone()));
        job("upgradeMode", "savepoint".into());
        if self.spec()["job"]["allowNonRestoredState"] == true {
            job("allowNonRestoredState", false.into());
        }
        let [now, next] = [self.spec(), &wanted].map(configuration::of);
        configuration::remove(spec, &|key| is_quiet(key) && !next.contains_key(key));
        for (key, value) in next.iter().filter(|it| is_quiet(it.0) && now.get(it.0) != Some(it.1)) {
            configuration::set(spec, key, value);
        }
        for (key, value) in KEEP {
            edits::set(&mut object, &["metadata", "annotations", key], value.into());
        }
        (object != self.object).then_some(Self { object, kind: self.kind })
    }
}

fn is_quiet(key: &str) -> bool {
    QUIET_KEYS.iter().any(|prefix| key.starts_with(prefix))
}

/// `to.spec`, with Savegate's own fields as `current` has them.
pub fn over(current: &Value, to: &Version) -> Value {
    let mut spec = json!({});
    json_patch::merge(&mut spec, &json!(to.spec));
    for field in OURS {
        edits::set(&mut spec, &["job", field], current["job"][field].clone());
    }
    spec
}

/// The part of a spec that a job restarts for, however its configuration is spelt.
pub fn acting_part(spec: &Value) -> Value {
    let (mut spec, mut settings) = (spec.clone(), configuration::of(spec));
    settings.retain(|key, _| !is_quiet(key) && key != super::patches::RESULT_STORE_KEY);
    edits::set(&mut spec, &["flinkConfiguration"], json!(settings));
    QUIET_FIELDS.iter().for_each(|field| edits::set(&mut spec, &["job", field], Value::Null));
    spec
}

/// A resource's spec as `to.spec`: without what Savegate sets.
pub fn as_version(resource: &OperatorResource) -> Value {
    let mut spec = resource.permanent_spec();
    OURS.iter().for_each(|field| edits::set(&mut spec, &["job", field], Value::Null));
    configuration::remove(&mut spec, &|key| key == super::patches::RESULT_STORE_KEY);
    spec
}

/// The operator turns down savepoint mode without these directories, and a new one restarts the job.
pub fn missing_directory(live: &OperatorResource, effective: &Configuration) -> Option<Finding> {
    let own = configuration::of(live.spec());
    let lacks = |keys: &&[&str; 2]| {
        !keys.iter().any(|key| own.contains_key(*key) || effective.contains_key(*key))
    };
    let missing = [CHECKPOINT_KEYS, SAVEPOINT_KEYS];
    let missing = Vec::from_iter(missing.iter().filter(lacks).map(|[_, key]| *key)).join(" and ");
    (!missing.is_empty() && live.spec()["job"]["upgradeMode"] != "savepoint").then(|| {
        let title = live.title();
        let message = format!("{title} lacks {missing}, which the operator needs for savepoints.");
        let fix = "Add that to its own flinkConfiguration, which restarts the job as its releases \
                   do now. Then adopt it again.";
        Finding::error(Code::TargetUnusable, message).with_fix(fix)
    })
}

/// What `to.spec` says of the fields that Savegate sets.
pub fn findings(kind: Kind, to: &Version, wanted: &Value) -> Vec<Finding> {
    let Some(job) = (!to.spec.is_empty()).then(|| to.spec.get("job").unwrap_or(&Value::Null))
    else {
        return Vec::new();
    };
    let restore = "Remove it. To start from a snapshot, use restoreFrom.";
    let is_sized = kind == Kind::FlinkSessionJob
        || !(wanted["job"]["parallelism"].is_null() && wanted["taskManager"]["replicas"].is_null());
    let faults = [
        (!job.is_object(), "has no job", "Keep a session cluster as a FlinkDeployment of its own."),
        (!is_sized, "has no job.parallelism, which the operator needs", "Set it."),
        (
            job["state"] == "suspended",
            "has job.state: suspended",
            "Remove it, and set `suspend: true`.",
        ),
        (!job["initialSavepointPath"].is_null(), "has job.initialSavepointPath", restore),
        (!job["savepointRedeployNonce"].is_null(), "has job.savepointRedeployNonce", restore),
        (
            job["allowNonRestoredState"] == true,
            "has job.allowNonRestoredState, which drops state in silence",
            "Remove it, and name what may be lost in `dropState`.",
        ),
    ];
    let faults = faults.into_iter().filter(|(holds, ..)| *holds);
    let refusal = |(_, what, fix)| {
        Finding::error(Code::InvalidSpec, format!("to.spec {what}.")).with_fix(fix)
    };
    let replaced = job["upgradeMode"].as_str().filter(|mode| *mode != "savepoint").map(|mode| {
        let message = format!(
            "The job runs with upgradeMode: savepoint, not {mode}, so that it keeps any state."
        );
        Finding::new(Severity::Info, Code::UpgradeModeReplaced, message)
            .with_fix("Remove it from to.spec.")
    });
    faults.map(refusal).chain(replaced).collect()
}
