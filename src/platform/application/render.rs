//! From a workload's original shape and a version to the shape that runs it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::command::{CLASS, CommandLine, JOB_ID, SAVEPOINT, UNCLAIMED, literal};
use super::{Side, merge};
use crate::api::{RETENTION, RETENTION_MARK, Version};
use crate::gate;
use crate::upgrade::{Code, Fault};

/// Set for every start. The first two keep an ended or failed job's JobManager up, with its
/// history; the next two keep a restarted one from running an ended job again, under HA.
const FIXED: [(&str, &str); 4] = [
    ("execution.shutdown-on-application-finish", "false"),
    ("execution.submit-failed-job-on-application-error", "true"),
    ("job-result-store.delete-on-commit", "false"),
    ("application-result-store.delete-on-commit", "false"),
];
/// Under a new name, HA finds no old job, checkpoint or result that could outrank the savepoint.
const HA_NAMES: [&str; 2] = ["kubernetes.cluster-id", "high-availability.cluster-id"];
/// Flink 2.3 files an application's result under this.
const CLUSTER_ID: &str = "cluster.id";

/// Flink 2.3 crashes on another application's results, so no two starts may share these.
const RESULT_STORES: [&str; 2] = ["job-result-store", "application-result-store"];

/// The part of a workload's spec that a version decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub replicas: u32,
    pub template: Value,
}

/// What makes one start differ from another of the same version.
pub struct Start<'a> {
    pub job_manager: &'a str,
    pub job_id: &'a str,
    pub savepoint: Option<&'a str>,
    /// Where to put result stores that would otherwise stay at a fixed path.
    pub ha_directory: Option<&'a str>,
}

/// Reads and writes the templates of one workload.
#[derive(Clone, Copy)]
pub struct Renderer {
    pub side: Side,
    /// Whether a command line may have the options that only Flink 1 knows.
    pub flink_1: bool,
}

impl Renderer {
    pub fn line(self, shape: &Shape) -> Result<CommandLine, Fault> {
        CommandLine::find(&shape.template, self.side, self.flink_1).ok_or_else(|| {
            let verb = self.side.verb();
            Fault::permanent(
                Code::TargetUnusable,
                format!(
                    "No container of the {:?} has `{verb}` as a word of its command or args.",
                    self.side
                ),
                format!("Start it with `args: [{verb}, ...]`, not from within a shell script."),
            )
        })
    }

    /// Without the settings of any start, and with the command line in one spelling.
    pub fn plain(self, shape: &Shape) -> Result<Shape, Fault> {
        self.edited(shape, |line| {
            line.options.retain(|name, _| ![JOB_ID, SAVEPOINT, UNCLAIMED].contains(name));
            let is_marked = line.get(RETENTION_MARK).is_some();
            line.unset(|key| {
                is_managed(key) || steers_restore(key) || (is_marked && key == RETENTION.0)
            });
        })
    }

    pub fn version(self, original: &Shape, to: &Version) -> Result<Shape, Fault> {
        let field = self.side.field();
        let patch = to.patch.get(field).cloned().unwrap_or(json!({}));
        let patched = serde_json::from_value(merge::patched(&json!(original), &patch));
        let mut shape = self.plain(&patched.map_err(|error| {
            let message = format!("to.patch.{field} is invalid: {error}.");
            Fault::permanent(Code::InvalidSpec, message, "Give it `replicas`, `template` or both.")
        })?)?;
        if let Some(container) = self.line(&shape)?.container_in(&mut shape.template) {
            to.image.iter().for_each(|image| container["image"] = json!(image));
            for it in &to.secrets {
                let mut env = container["env"].as_array().cloned().unwrap_or_default();
                env.retain(|variable| variable["name"] != it.name);
                env.push(
                    json!({"name": it.name, "valueFrom": {"secretKeyRef": it.secret_key_ref}}),
                );
                container["env"] = env.into();
            }
        }
        // Kubernetes puts the values of Secrets in, so that no template holds them.
        let word = |text: &str| {
            let variables = to.secrets.iter().map(|it| format!("$({})", it.name));
            variables.fold(literal(text), |text, it| text.replace(&format!("${it}"), &it))
        };
        self.edited(&shape, |line| {
            for (key, value) in to.configuration() {
                line.set(&literal(&key), &word(&value));
            }
            if self.side == Side::TaskManager {
                return;
            }
            if let Some(parallelism) = to.parallelism {
                line.set("parallelism.default", &parallelism.to_string());
            }
            line.options.extend(to.entry_class.as_deref().map(|class| (CLASS, literal(class))));
            if let Some(arguments) = &to.args {
                line.arguments = arguments.iter().map(|argument| word(argument)).collect();
            }
        })
    }

    /// Arguments outrank `config.yaml` and `FLINK_PROPERTIES`, whatever those hold.
    pub fn started(self, shape: &Shape, start: &Start) -> Result<Shape, Fault> {
        self.edited(&self.plain(shape)?, |line| {
            for key in HA_NAMES {
                line.set(key, &ha_name(start.job_manager, start.job_id));
            }
            line.set(CLUSTER_ID, start.job_id);
            if self.side == Side::TaskManager {
                return;
            }
            for (key, value) in FIXED {
                line.set(key, value);
            }
            retain_checkpoints(line);
            if let Some(running) = start.ha_directory {
                let root =
                    line.get("high-availability.storageDir").map_or(literal(running), String::from);
                let (root, name) =
                    (root.trim_end_matches('/'), ha_name(start.job_manager, start.job_id));
                for store in RESULT_STORES {
                    line.set(&format!("{store}.storage-path"), &format!("{root}/{store}/{name}"));
                }
            }
            for (key, value) in gate::restore_configuration(None) {
                line.set(key, value);
            }
            line.options.insert(JOB_ID, start.job_id.to_owned());
            line.options.extend(start.savepoint.map(|path| (SAVEPOINT, literal(path))));
        })
    }

    /// Without the image and the command line of Flink's container.
    pub fn without_code(self, shape: &Shape) -> Result<Shape, Fault> {
        let mut bare = shape.clone();
        if let Some(container) = self.line(shape)?.container_in(&mut bare.template) {
            for field in ["image", "command", "args"] {
                container[field] = Value::Null;
            }
        }
        Ok(bare)
    }

    /// Whether its command line names a snapshot to start from.
    pub fn restores(self, shape: &Shape) -> bool {
        self.line(shape).is_ok_and(|line| {
            line.options.contains_key(SAVEPOINT)
                || gate::PATH_KEYS.iter().any(|key| line.get(key).is_some())
        })
    }

    /// The job ID of the start that wrote this shape, if Savegate did.
    pub fn start_of(self, shape: &Shape) -> Option<String> {
        Some(self.line(shape).ok()?.get(CLUSTER_ID)?.to_owned())
    }

    /// The `ha_directory` of the start that wrote this shape.
    pub fn ha_directory_of(self, shape: &Shape) -> Option<String> {
        let line = self.line(shape).ok()?;
        let (root, _) =
            line.get("job-result-store.storage-path")?.rsplit_once("/job-result-store/")?;
        Some(root.to_owned())
    }

    fn edited(self, shape: &Shape, edit: impl FnOnce(&mut CommandLine)) -> Result<Shape, Fault> {
        let (mut line, mut shape) = (self.line(shape)?, shape.clone());
        edit(&mut line);
        line.write_to(&mut shape.template);
        Ok(shape)
    }
}

/// Unless the command line says otherwise. The mark lets the next start tell whose setting it is.
pub fn retain_checkpoints(line: &mut CommandLine) {
    if line.get(RETENTION.0).is_none() {
        line.set(RETENTION.0, RETENTION.1);
        line.set(RETENTION_MARK, "true");
    }
}

/// Flink allows 45 characters, and uses the name as a label's value.
pub fn ha_name(job_manager: &str, job_id: &str) -> String {
    let name = job_manager.replace('.', "-");
    format!("{name:.32}-{job_id:.12}")
}

/// Whether Savegate sets this key for each start.
pub fn is_managed(key: &str) -> bool {
    let store = key.strip_suffix(".storage-path").unwrap_or_default();
    RESULT_STORES.contains(&store)
        || [CLUSTER_ID, RETENTION_MARK].contains(&key)
        || HA_NAMES.contains(&key)
        || FIXED.iter().any(|(fixed, _)| *fixed == key)
}

pub fn steers_restore(key: &str) -> bool {
    !gate::restore_settings("", [(key, "any value")].into_iter()).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB_MANAGER: Renderer = Renderer { side: Side::JobManager, flink_1: false };
    const TASK_MANAGER: Renderer = Renderer { side: Side::TaskManager, flink_1: false };
    const START: Start = Start {
        job_manager: "orders",
        job_id: "0123456789abcdef0123456789abcdef",
        savepoint: Some("s3://state/new"),
        ha_directory: None,
    };

    fn shape(args: &str) -> Shape {
        let args: Vec<_> = args.split(' ').collect();
        let containers =
            json!([{"name": "logs", "image": "l"}, {"name": "flink", "image": "1", "args": args}]);
        Shape { replicas: 1, template: json!({"spec": {"containers": containers}}) }
    }

    fn version(to: Value) -> Version {
        serde_json::from_value(to).unwrap()
    }

    #[test]
    fn a_version_changes_what_it_names_and_keeps_text_whole() {
        let to = version(json!({
            "image": "2",
            "args": ["-n", "a b; $(HOME)"],
            "parallelism": 3,
            "flinkConfiguration": {"pipeline": {"name": "two words"}},
            "patch": {"taskManager": {"replicas": 4}},
        }));
        let job_manager =
            JOB_MANAGER.version(&shape("standalone-job -j M -Da=b old"), &to).unwrap();
        let args = json!([
            "standalone-job",
            "--job-classname",
            "M",
            "-Da=b",
            "-Dparallelism.default=3",
            "-Dpipeline.name=two words",
            "--",
            "-n",
            "a b; $$(HOME)",
        ]);
        let containers =
            json!([{"name": "logs", "image": "l"}, {"name": "flink", "image": "2", "args": args}]);
        assert_eq!(job_manager.template["spec"]["containers"], containers);
        let task_manager = TASK_MANAGER.version(&shape("taskmanager"), &to).unwrap();
        assert_eq!((job_manager.replicas, task_manager.replicas), (1, 4));
        assert_eq!(
            TASK_MANAGER.line(&task_manager).unwrap().words(),
            ["-Dpipeline.name=two words"]
        );
    }

    #[test]
    fn a_secret_reaches_the_pods_by_reference() {
        let from = json!({"secretKeyRef": {"name": "db", "key": "password"}});
        let to = version(json!({
            "args": ["$(PW)", "$(OTHER)"],
            "secrets": [{"name": "PW", "secretKeyRef": from["secretKeyRef"]}],
        }));
        let shape = JOB_MANAGER.version(&shape("standalone-job"), &to).unwrap();
        let container = &shape.template["spec"]["containers"][1];
        assert_eq!(container["args"], json!(["standalone-job", "--", "$(PW)", "$$(OTHER)"]));
        assert_eq!(container["env"], json!([{"name": "PW", "valueFrom": from}]));
    }

    #[test]
    fn a_start_replaces_every_restore_setting_that_was_there() {
        let old = shape(
            "standalone-job -s old -n -jid 1 -Dexecution.savepoint.path=old \
             -Dexecution.savepoint-restore-mode=CLAIM -Dkubernetes.cluster-id=old --topic $(T)",
        );
        let new = JOB_MANAGER.started(&old, &START).unwrap();
        let line = JOB_MANAGER.line(&new).unwrap();
        let words = line.words().join(" ");
        assert!(!words.contains("old") && !words.contains("=CLAIM"), "{words}");
        let options = [(SAVEPOINT, "s3://state/new".into()), (JOB_ID, START.job_id.into())];
        assert_eq!(line.options, options.into());
        assert_eq!(line.get("kubernetes.cluster-id"), Some("orders-0123456789ab"));
        for key in ["execution.savepoint-restore-mode", "execution.state-recovery.claim-mode"] {
            assert_eq!(line.get(key), Some("NO_CLAIM"));
        }
        assert_eq!(JOB_MANAGER.plain(&new).unwrap(), shape("standalone-job -- --topic $(T)"));
    }

    #[test]
    fn a_savepoint_is_seen_however_it_is_named() {
        let options = [
            "-s old",
            "-Dexecution.savepoint.path=old",
            "-Dexecution.state-recovery.path=old",
            "-n",
        ];
        let restores = |it| JOB_MANAGER.restores(&shape(&format!("standalone-job {it}")));
        assert_eq!(options.map(restores), [true, true, true, false]);
    }

    #[test]
    fn a_fixed_result_store_gives_way_to_one_for_this_start() {
        let old = shape("standalone-job -Djob-result-store.storage-path=s3://results");
        let new =
            JOB_MANAGER.started(&old, &Start { ha_directory: Some("s3://ha/"), ..START }).unwrap();
        let line = JOB_MANAGER.line(&new).unwrap();
        for store in RESULT_STORES {
            let path = format!("s3://ha/{store}/orders-0123456789ab");
            assert_eq!(line.get(&format!("{store}.storage-path")), Some(&*path));
        }
        assert_eq!(JOB_MANAGER.ha_directory_of(&new).as_deref(), Some("s3://ha"));
        assert_eq!(JOB_MANAGER.plain(&new).unwrap(), shape("standalone-job"));
    }

    #[test]
    fn a_start_takes_away_the_leave_to_skip_state() {
        let waiving = shape("standalone-job --allowNonRestoredState");
        let started = JOB_MANAGER.started(&waiving, &START).unwrap();
        assert!(!JOB_MANAGER.line(&started).unwrap().options.contains_key(UNCLAIMED));
    }

    #[test]
    fn a_patch_of_any_form_is_an_error_and_not_a_panic() {
        let patches =
            [json!(7), json!({"selector": {}}), json!({"replicas": -1}), json!({"template": []})];
        for patch in patches {
            let to = version(json!({"patch": {"jobManager": patch}}));
            assert!(JOB_MANAGER.version(&shape("standalone-job"), &to).is_err());
        }
    }

    #[test]
    fn the_ha_name_fits_flinks_limit() {
        assert_eq!(ha_name(&"a.b".repeat(80), START.job_id).len(), 45);
    }
}
