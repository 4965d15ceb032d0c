//! The settings by which the operator would start a job empty, in part, or from stale state.

use serde_json::Value;

use super::configuration::{self, Configuration};
use super::resource::{Kind, OperatorResource};
use crate::api::{Finding, Version};
use crate::gate::restore_settings;
use crate::upgrade::Code;

/// Each with what it does when it is on.
const UNSAFE_SWITCHES: [(&str, &str); 2] = [
    (
        "kubernetes.operator.job.drain-on-savepoint-deletion",
        "Every stop by the operator would fire all timers and close all windows early.",
    ),
    (
        "kubernetes.operator.job.restart.failed",
        "The operator would restart a failed job from an unverified snapshot, or from none.",
    ),
];

/// What `to.patch` must leave alone.
const RESERVED: [&str; 7] = [
    "/mode",
    "/deploymentName",
    "/job/state",
    "/job/upgradeMode",
    "/job/initialSavepointPath",
    "/job/savepointRedeployNonce",
    "/job/allowNonRestoredState",
];

/// Judges the resource as it is, which a rollback would start, and as `to` would make it.
pub fn of_resource(resource: &OperatorResource, to: &Version) -> Vec<Finding> {
    let title = resource.title();
    let (current, wanted) = (resource.permanent_spec(), resource.spec_for(to));
    if !current["job"].is_object() {
        let message = format!("{title} is a session cluster, and has no job of its own.");
        let fix = "Name the job's FlinkSessionJob in target.flinkSessionJob.";
        return vec![Finding::error(Code::TargetUnusable, message).with_fix(fix)];
    }
    let mut findings = Vec::from_iter(upgrade_mode(&title, &current));
    findings.extend(super::declared::findings(resource.kind, to, &wanted));
    findings.extend(other_writers(resource));
    findings.extend(changes(&current, &wanted, to));
    for spec in [&current, &wanted] {
        findings.extend(settings(resource, spec).into_iter().chain(unusable(resource, spec)));
    }
    let mut distinct = Vec::new();
    for finding in findings {
        if !distinct.contains(&finding) {
            distinct.push(finding);
        }
    }
    distinct
}

/// Judges what the running JobManager has from the operator's defaults or the session cluster.
pub fn of_cluster(resource: &OperatorResource, effective: &Configuration) -> Vec<Finding> {
    let own = configuration::of(resource.spec());
    let inherited = effective.iter().filter(|(key, _)| !own.contains_key(*key));
    let inherited = inherited.map(|(key, value)| (key.as_str(), value.as_str()));
    if resource.kind == Kind::FlinkSessionJob {
        return restore_settings("the session cluster's configuration", inherited);
    }
    // These tell of the last start, and are set afresh for the next.
    let per_start = |key: &str, value: &str| match key {
        "execution.state-recovery.path" if resource.resume_path() == Some(value) => true,
        "$internal.pipeline.job-id"
        | "execution.savepoint.path"
        | "execution.savepoint.ignore-unclaimed-state" => true,
        "execution.state-recovery.path" | "execution.state-recovery.ignore-unclaimed-state" => {
            resource.is_standalone()
        }
        _ => false,
    };
    let permanent = inherited.filter(|(key, value)| !per_start(key, value));
    restore_settings("the operator's default configuration", permanent)
}

fn upgrade_mode(title: &str, spec: &Value) -> Option<Finding> {
    let (code, what) = match spec["job"]["upgradeMode"].as_str() {
        Some("savepoint") => return None,
        Some("last-state") => (
            Code::LastStateUpgradeMode,
            "has job.upgradeMode: last-state, which takes no savepoint, and starts the job empty \
             if no checkpoint has completed",
        ),
        Some(_) => (
            Code::StatelessUpgradeMode,
            "has job.upgradeMode: stateless, so any restart by the operator loses all state",
        ),
        None => (
            Code::StatelessUpgradeMode,
            "has no job.upgradeMode. The default is stateless, so any restart by the operator \
             loses all state",
        ),
    };
    let fix = "Set its job.upgradeMode to savepoint, which restarts nothing. Or give its spec in to.spec.";
    Some(Finding::error(code, format!("{title} {what}.")).with_fix(fix))
}

fn other_writers(resource: &OperatorResource) -> Vec<Finding> {
    let title = resource.title();
    let mut findings = Vec::new();
    if resource.nonce().is_some_and(|nonce| Some(nonce) != resource.record().nonce) {
        let message = format!(
            "{title} has a job.savepointRedeployNonce that Savegate did not set. Putting it back \
             after the upgrade would cancel the job, and start it from old state or none."
        );
        let fix = "Remove it and job.initialSavepointPath, in Git too. That restarts nothing.";
        findings.push(Finding::error(Code::RedeployNonceSet, message).with_fix(fix));
    }
    let owners = resource.object["metadata"]["ownerReferences"].as_array();
    if owners.into_iter().flatten().any(|owner| owner["kind"] == "FlinkBlueGreenDeployment") {
        let message = format!("{title} belongs to a FlinkBlueGreenDeployment, which replaces it.");
        let fix = "Run the job as a FlinkDeployment of its own.";
        findings.push(Finding::error(Code::TargetUnusable, message).with_fix(fix));
    }
    findings
}

fn changes(current: &Value, wanted: &Value, to: &Version) -> Vec<Finding> {
    let mut findings = Vec::new();
    for field in RESERVED.iter().filter(|field| current.pointer(field) != wanted.pointer(field)) {
        let message = format!("`to` changes {}.", field[1..].replace('/', "."));
        findings.push(Finding::error(Code::InvalidSpec, message).with_fix("Leave that field out."));
    }
    if to.parallelism.is_some() && !wanted["taskManager"]["replicas"].is_null() {
        let message = "The operator ignores to.parallelism while taskManager.replicas is set.";
        let fix = "Change taskManager.replicas with to.patch, or remove it.";
        findings.push(Finding::error(Code::InvalidSpec, message).with_fix(fix));
    }
    // Without its webhook, the operator would say so only after the stop.
    let is_sized = |spec: &Value| {
        spec["job"]["parallelism"].as_i64() > Some(0)
            || spec["taskManager"]["replicas"].as_i64() > Some(0)
    };
    if is_sized(current) && !is_sized(wanted) {
        let message =
            "`to` leaves the job without a parallelism, so the operator would not start it.";
        findings.push(Finding::error(Code::InvalidSpec, message).with_fix("Set job.parallelism."));
    }
    let high_availability = |spec| {
        let mut keys = configuration::of(spec);
        keys.retain(|key, _| key.starts_with("high-availability"));
        keys
    };
    if high_availability(current) != high_availability(wanted)
        && current["job"]["state"] != "suspended"
    {
        let message = "`to` changes the high-availability settings. The operator would leave the \
                       old job's data behind, and a rollback could start from that.";
        let fix = "Suspend the job, and resume it with that change.";
        findings.push(Finding::error(Code::UnsafeOperatorSetting, message).with_fix(fix));
    }
    findings
}

fn settings(resource: &OperatorResource, spec: &Value) -> Vec<Finding> {
    let title = resource.title();
    let own = configuration::of(spec);
    let pairs = own.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let mut findings = restore_settings(&format!("the flinkConfiguration of {title}"), pairs);
    for (key, danger) in UNSAFE_SWITCHES.iter().filter(|(key, _)| configuration::is_on(&own, key)) {
        let finding = Finding::error(
            Code::UnsafeOperatorSetting,
            format!("`{key}` is on in {title}. {danger}"),
        );
        findings.push(finding.with_fix("Turn it off, which restarts nothing."));
    }
    if spec["job"]["allowNonRestoredState"] == true {
        let message = format!(
            "{title} has job.allowNonRestoredState, so Flink would silently drop the state of any \
             operator that it cannot match."
        );
        let fix = "Remove it, which restarts nothing. Name what may be lost in `dropState`.";
        let code = crate::gate::Code::UnclaimedStateIgnored;
        findings.push(Finding::error(code, message).with_fix(fix));
    }
    let properties = flink_properties(spec).filter_map(|line| line.split_once(':'));
    findings.extend(restore_settings(&format!("FLINK_PROPERTIES in {title}"), properties));
    // A standalone JobManager takes the job's arguments for options of its own.
    if resource.is_standalone() {
        let args: Vec<_> = items(&spec["job"]["args"]).filter_map(Value::as_str).collect();
        let options = args.iter().enumerate().filter_map(|(at, arg)| option(arg, args.get(at + 1)));
        findings.extend(restore_settings(&format!("the job.args of {title}"), options));
    }
    findings
}

/// The setting that an argument of `standalone-job` stands for.
fn option<'a>(arg: &'a str, next: Option<&&'a str>) -> Option<(&'a str, &'a str)> {
    let next = next.copied().unwrap_or_default();
    let (name, value) = arg.split_once('=').unwrap_or((arg, next));
    let key = match name {
        "-D" => return next.split_once('='),
        "-n" | "--allowNonRestoredState" => {
            return Some(("execution.state-recovery.ignore-unclaimed-state", "true"));
        }
        "-s" | "--fromSavepoint" => "execution.state-recovery.path",
        "-jid" | "--job-id" => "$internal.pipeline.job-id",
        other => other.strip_prefix("-D")?,
    };
    Some((key, value))
}

fn flink_properties(spec: &Value) -> impl Iterator<Item = &str> {
    [&spec["podTemplate"], &spec["jobManager"]["podTemplate"]]
        .into_iter()
        .flat_map(|template| items(&template["spec"]["containers"]))
        .flat_map(|container| items(&container["env"]))
        .filter(|variable| variable["name"] == "FLINK_PROPERTIES")
        .flat_map(|variable| variable["value"].as_str().unwrap_or_default().lines())
}

/// A version whose jar the probe cannot get at.
fn unusable(resource: &OperatorResource, spec: &Value) -> Option<Finding> {
    let (problem, fix) = match (resource.kind, spec["job"]["jarURI"].as_str()) {
        (Kind::FlinkSessionJob, None) => ("has no job.jarURI", "Give the job a jar of its own."),
        (Kind::FlinkDeployment, Some(jar)) if super::pod::local_path(jar).is_none() => (
            "would run a jar from outside its pods",
            "Use a local:// jar that is in the image, or that an init container fetches.",
        ),
        _ => return None,
    };
    let message = format!("{} {problem}, so that version cannot be checked.", resource.title());
    Some(Finding::error(Code::TargetUnusable, message).with_fix(fix))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
