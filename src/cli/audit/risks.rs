//! What the objects of a cluster show of each Flink job's risks.

use serde::Serialize;
use serde_json::Value;

const GUARDED: &str = "savegate.dev/guarded";

#[derive(Default)]
pub struct Inventory {
    pub workloads: Vec<Value>,
    pub upgrades: Vec<Value>,
    pub config_maps: Vec<Value>,
    pub namespaces: Vec<Value>,
    /// `None` if they could not be read.
    pub bindings: Option<Vec<Value>>,
}

#[derive(Serialize)]
pub struct Audited {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub guarded: bool,
    /// The FlinkJobUpgrade that names it.
    pub upgrade: Option<String>,
    pub risks: Vec<Risk>,
}

#[derive(Serialize)]
pub struct Risk {
    pub code: &'static str,
    pub message: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Application,
    SessionCluster,
    /// A resource of Apache's operator that has a job.
    Operated,
}

impl Inventory {
    pub fn audit(&self) -> Vec<Audited> {
        self.workloads.iter().filter_map(|it| Some(self.judge(it, shape(it)?))).collect()
    }

    fn judge(&self, workload: &Value, shape: Shape) -> Audited {
        let (metadata, job) = (&workload["metadata"], &workload["spec"]["job"]);
        let has_label = |metadata: &Value| metadata["labels"][GUARDED] == "true";
        let spaces = self.namespaces.iter().map(|namespace| &namespace["metadata"]);
        let mut own_space = spaces.filter(|space| space["name"] == metadata["namespace"]);
        let labelled = has_label(metadata) || own_space.any(has_label);
        let enforced = self.bindings.as_ref().is_none_or(|all| all.iter().any(denies_for_guard));
        let upgrade = self.upgrade_of(workload);
        let settings = self.settings(workload);
        let is_on = |key| setting(&settings, key).is_some_and(|it| it != "none" && it != "false");
        let has_word = |words: &[&str]| words.iter().any(|word| settings.contains(word));
        let has_ha = is_on("high-availability.type") || is_on("high-availability");
        let lacks_ha = !has_ha && workload["kind"] != "FlinkSessionJob";
        let restores = has_word(&["--fromSavepoint", " -s ", "recovery.path", "savepoint.path"]);
        let is_operated = shape == Shape::Operated;
        let risks = [
            (!labelled, "Unguarded", "Whoever may edit it can restart it without a savepoint."),
            (
                labelled && !enforced,
                "GuardNotEnforced",
                "It has the label, but no admission policy denies anything.",
            ),
            (
                upgrade.is_none() && shape != Shape::SessionCluster,
                "NoUpgrade",
                "No FlinkJobUpgrade names it, so its restarts go unrecorded.",
            ),
            (
                is_operated && job["upgradeMode"].as_str().is_none_or(|it| it == "stateless"),
                "StatelessUpgradeMode",
                "The next edit of its spec starts it empty.",
            ),
            (
                is_operated && job["upgradeMode"] == "last-state",
                "LastStateUpgradeMode",
                "An edit starts it empty if no checkpoint is found.",
            ),
            (
                job["allowNonRestoredState"] == true
                    || has_word(&["--allowNonRestoredState"])
                    || is_on("ignore-unclaimed-state"),
                "UnclaimedStateIgnored",
                "A changed uid would drop its state in silence.",
            ),
            (
                shape == Shape::Application && lacks_ha && !restores,
                "RestartsEmpty",
                "It has no HA and no savepoint, so a new JobManager starts it empty.",
            ),
            (
                shape != Shape::SessionCluster && lacks_ha && (restores || is_operated),
                "RestartRewinds",
                "It has no HA, so a new JobManager goes back to where it was last started.",
            ),
            (
                shape == Shape::SessionCluster && lacks_ha,
                "JobsLostOnRestart",
                "It has no HA, so a new JobManager knows none of its jobs.",
            ),
        ];
        let risks = risks.into_iter().filter(|(holds, ..)| *holds);
        Audited {
            namespace: text(&metadata["namespace"]),
            kind: text(&workload["kind"]),
            name: text(&metadata["name"]),
            guarded: labelled && enforced,
            upgrade,
            risks: risks.map(|(_, code, message)| Risk { code, message }).collect(),
        }
    }

    fn upgrade_of(&self, workload: &Value) -> Option<String> {
        let pointer = match workload["kind"].as_str()? {
            "FlinkDeployment" => "/spec/target/flinkDeployment/name",
            "FlinkSessionJob" => "/spec/target/flinkSessionJob/name",
            _ => "/spec/target/application/jobManager",
        };
        let mut neighbours = beside(&self.upgrades, workload);
        let found =
            neighbours.find(|it| it.pointer(pointer) == Some(&workload["metadata"]["name"]));
        Some(text(&found?["metadata"]["name"]))
    }

    /// All the text in which a setting could stand, a line for each part.
    fn settings(&self, workload: &Value) -> String {
        let pod = &workload["spec"]["template"]["spec"];
        let mut lines = Vec::new();
        for volume in items(&pod["volumes"]) {
            let maps = beside(&self.config_maps, workload);
            let mounted = maps.filter(|map| map["metadata"]["name"] == volume["configMap"]["name"]);
            let files = mounted.flat_map(|map| map["data"].as_object()).flat_map(|it| it.values());
            files.for_each(|file| flatten_file(&text(file), &mut lines));
        }
        for container in items(&pod["containers"]) {
            items(&container["env"]).for_each(|it| flatten_file(&text(&it["value"]), &mut lines));
            lines.push(format!(" {} ", words(container).join(" ")));
            lines.extend(words(container).iter().map(|word| word.replacen('=', ": ", 1)));
        }
        flatten("", &workload["spec"]["flinkConfiguration"], &mut lines);
        lines.join("\n")
    }
}

/// The last value that is given to a key with this ending.
fn setting(settings: &str, key: &str) -> Option<String> {
    let pairs = settings.lines().filter_map(|line| line.split_once(':'));
    let mut values = pairs.filter(|(name, _)| name.trim().ends_with(key)).map(|(_, value)| value);
    values.next_back().map(|value| value.trim().trim_matches(['"', '\'']).to_lowercase())
}

fn flatten_file(file: &str, lines: &mut Vec<String>) {
    match serde_saphyr::from_str::<Value>(file) {
        Ok(yaml) if yaml.is_object() => flatten("", &yaml, lines),
        _ => lines.extend(file.lines().filter(|it| !it.starts_with('#')).map(str::to_owned)),
    }
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| flatten(&format!("{path}.{key}"), it, lines))
        }
        other => lines.push(format!("{path}: {other}")),
    }
}

fn shape(workload: &Value) -> Option<Shape> {
    let (kind, metadata) = (text(&workload["kind"]), &workload["metadata"]);
    if kind.starts_with("Flink") {
        let has_job = workload["spec"]["job"].is_object();
        return Some(if has_job { Shape::Operated } else { Shape::SessionCluster });
    }
    // The operator's own Deployments are judged by their owner, and a probe runs no job.
    let is_operated = items(&metadata["ownerReferences"]).any(|it| it["kind"] == "FlinkDeployment");
    if is_operated || metadata["labels"].get("savegate.dev/probe").is_some() {
        return None;
    }
    let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
    let line = containers.flat_map(words).collect::<Vec<_>>().join(" ");
    line.split([' ', '/']).find_map(|word| match word.trim_end_matches(".sh") {
        "standalone-job" => Some(Shape::Application),
        "jobmanager" => Some(Shape::SessionCluster),
        _ => None,
    })
}

fn denies_for_guard(binding: &Value) -> bool {
    let spec = &binding["spec"];
    spec["matchResources"].to_string().contains(GUARDED)
        && items(&spec["validationActions"]).any(|action| action == "Deny")
}

fn beside<'a>(all: &'a [Value], workload: &'a Value) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(|it| it["metadata"]["namespace"] == workload["metadata"]["namespace"])
}

fn words(container: &Value) -> Vec<String> {
    items(&container["command"]).chain(items(&container["args"])).map(text).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
