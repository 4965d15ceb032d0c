//! What `to` may not ask of an application cluster.

use serde_json::Value;

use super::Side;
use super::command::{self, CLASS, JOB_ID, SAVEPOINT, UNCLAIMED};
use super::render::is_managed;
use crate::api::{Finding, Version};
use crate::gate;
use crate::upgrade::Code;

pub fn of(to: &Version) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(to.configuration().keys().filter_map(|key| setting(key)));
    findings.extend(to.arguments().iter().filter_map(|argument| job_argument(argument)));
    if to.entry_class.as_ref().is_some_and(|class| class.starts_with('-')) {
        findings.push(invalid("to.entryClass begins with a dash.".into(), "Name a class."));
    }
    for (field, patch) in &to.patch {
        if !Side::BOTH.iter().any(|side| side.field() == field) {
            let message = format!("to.patch.{field} means nothing to an application target.");
            findings.push(invalid(message, "Patch `jobManager` or `taskManager`."));
        } else if patch["replicas"] == 0 {
            findings
                .push(invalid(format!("to.patch.{field} leaves no pods."), "Raise `replicas`."));
        }
        findings.extend(texts(patch).into_iter().flat_map(str::lines).flat_map(patched_text));
    }
    findings
}

fn invalid(message: String, fix: &str) -> Finding {
    Finding::error(Code::InvalidSpec, message).with_fix(fix)
}

fn setting(key: &str) -> Option<Finding> {
    let (problem, fix) = if key.is_empty() || key.contains(|c: char| c == '=' || c.is_whitespace())
    {
        ("is not a key", "Correct it.")
    } else if key.starts_with("env.") {
        (
            "is read by Flink's scripts, which look only in the configuration file",
            "Set it in the pods' configuration or environment, with to.patch.",
        )
    } else if is_managed(key) {
        ("is set by Savegate for each start", "Remove it.")
    } else {
        return None;
    };
    Some(invalid(format!("{key:?} in to.flinkConfiguration {problem}."), fix))
}

/// It would only reach `main()`, which is not what its author meant.
fn job_argument(argument: &str) -> Option<Finding> {
    let (name, fix) = match long_option(argument) {
        Some(CLASS) => (format!("--{CLASS}"), "Use to.entryClass."),
        Some(name @ (JOB_ID | SAVEPOINT | UNCLAIMED)) => (format!("--{name}"), RESTORE_FIX),
        _ => {
            let (key, _) = argument.strip_prefix("-D")?.split_once('=')?;
            (format!("-D{key}"), "Use to.flinkConfiguration.")
        }
    };
    Some(invalid(format!("`{name}` in to.args is an option of Flink, not of the job."), fix))
}

const RESTORE_FIX: &str = "Remove it. Savegate sets the savepoint and the job ID, and `dropState` names what may be lost.";

/// A word of a command line, or a line of `FLINK_PROPERTIES`.
fn patched_text(text: &str) -> Vec<Finding> {
    if let Some(name @ (JOB_ID | SAVEPOINT | UNCLAIMED)) = long_option(text) {
        return vec![invalid(
            format!("`--{name}` in to.patch would change how the job is restored."),
            RESTORE_FIX,
        )];
    }
    let setting = text.trim().trim_start_matches("-D").split_once([':', '=']);
    gate::restore_settings("to.patch", setting.into_iter())
}

fn long_option(word: &str) -> Option<&'static str> {
    let (name, _) = command::option(word, false)?;
    word.trim_start_matches('-').starts_with(name).then_some(name)
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn codes(to: Value) -> Vec<String> {
        of(&serde_json::from_value(to).unwrap()).into_iter().map(|finding| finding.code).collect()
    }

    fn container(container: Value) -> Value {
        json!({"patch": {"jobManager": {"template": {"spec": {"containers": [container]}}}}})
    }

    #[test]
    fn flinks_options_are_refused_among_the_jobs_arguments() {
        for word in
            ["--fromSavepoint", "--fromSavepoint=p", "--allowNonRestoredState", "--job-id", "-Da=b"]
        {
            assert_eq!(codes(json!({"args": ["--topic", word]})), ["InvalidSpec"], "{word}");
        }
        assert_eq!(
            codes(json!({"args": ["-n", "5", "-s", "--from", "monday", "-Delta"]})),
            [""; 0]
        );
    }

    #[test]
    fn a_patch_cannot_steer_the_restore() {
        let properties = "a: b\n  execution.savepoint.ignore-unclaimed-state: true";
        let env = json!({"env": [{"name": "FLINK_PROPERTIES", "value": properties}]});
        assert_eq!(codes(container(env)), ["UnclaimedStateIgnored"]);
        let args = json!({"args": ["standalone-job", "--fromSavepoint", "p", "-Dexecution.state-recovery.path=s3://p"]});
        assert_eq!(codes(container(args)), ["InvalidSpec", "RestorePathSet"]);
        assert_eq!(
            codes(container(json!({"args": ["standalone-job", "--job-classname", "M"]}))),
            [""; 0]
        );
    }

    #[test]
    fn what_would_have_no_effect_is_refused() {
        for key in ["env.java.opts.all", "kubernetes.cluster-id", "a=b", "a b"] {
            assert_eq!(codes(json!({"flinkConfiguration": {key: "x"}})), ["InvalidSpec"], "{key}");
        }
        assert_eq!(codes(json!({"patch": {"spec": {}}})), ["InvalidSpec"]);
        assert_eq!(codes(json!({"patch": {"taskManager": {"replicas": 0}}})), ["InvalidSpec"]);
    }
}
