//! The spec of each version, and the patches that make the operator act on one.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::resource::{Annotation, Kind, OperatorResource, RECORD_ANNOTATION, Revision};
use super::{configuration, declared, edits};
use crate::api::{Attempt, ImageDigests, RETENTION, RETENTION_MARK, Role, Version, minor_version};
use crate::gate::{Change, Release};
use crate::platform::{difference, images};

/// Makes a `last-state` suspension a plain cancel, which leaves the JobManager and its history.
const CANCEL_KEY: &str = "kubernetes.operator.job.upgrade.last-state.job-cancel.enabled";
/// Under HA, a Flink 2.3 that finds the last application's result here comes up with no job.
pub const RESULT_STORE_KEY: &str = "application-result-store.storage-path";

impl OperatorResource {
    /// The spec without what Savegate set for the length of an attempt, or of a run.
    pub fn permanent_spec(&self) -> Value {
        let mut spec = edits::undo(self.spec(), &self.record().temporary);
        if configuration::of(&spec).contains_key(RETENTION_MARK) {
            configuration::remove(&mut spec, &|key| [RETENTION.0, RETENTION_MARK].contains(&key));
        }
        spec
    }

    fn original_spec(&self) -> Value {
        edits::undo(&self.permanent_spec(), &self.record().current.changes)
    }

    /// What `to` leaves out has the value that it had before Savegate first changed it.
    pub fn spec_for(&self, to: &Version) -> Value {
        let mut spec = self.original_spec();
        if !to.spec.is_empty() {
            spec = declared::over(&self.permanent_spec(), to);
        }
        json_patch::merge(&mut spec, &json!(to.patch));
        let line = to.flink_version.as_ref().filter(|_| self.kind == Kind::FlinkDeployment);
        let line = line.map(|version| format!("v{}", minor_version(version).join("_")));
        for (path, value) in [
            (&["image"][..], json!(to.image)),
            (&["flinkVersion"], json!(line)),
            (&["job", "jarURI"], json!(to.jar)),
            (&["job", "entryClass"], json!(to.entry_class)),
            (&["job", "args"], json!(to.args)),
            (&["job", "parallelism"], json!(to.parallelism)),
        ] {
            if !value.is_null() {
                edits::set(&mut spec, path, value);
            }
        }
        for (key, value) in to.configuration() {
            configuration::set(&mut spec, &key, &value);
        }
        spec
    }

    pub fn runs(&self, to: &Version, pinned: &ImageDigests) -> bool {
        let digests_agree = match (&to.sha256, &self.record().current.sha256) {
            (Some(wanted), Some(known)) => wanted.eq_ignore_ascii_case(known),
            _ => true,
        };
        let specs = [self.permanent_spec(), self.spec_for(to)];
        let [now, next] =
            if to.spec.is_empty() { specs } else { specs.map(|it| declared::acting_part(&it)) };
        digests_agree && images::fulfils(&now, next, pinned)
    }

    /// The spec of the version in that role, and the digest of its jar where that is known.
    pub fn version(&self, attempt: &Attempt, role: Role) -> (Value, Option<String>) {
        let to = &attempt.inputs.to;
        let (mut spec, sha256) =
            match (role, self.record_of(attempt).and_then(|record| record.previous)) {
                (Role::New, _) => (self.spec_for(to), to.sha256.clone()),
                (Role::Old, Some(old)) => {
                    (edits::redo(&self.original_spec(), &old.changes), old.sha256)
                }
                (Role::Old, None) => (self.permanent_spec(), self.record().current.sha256),
            };
        images::pin(&mut spec, attempt.images(role));
        (spec, sha256)
    }

    /// Pins the savepoint with a new nonce. A plain edit would start from whichever path the
    /// operator last noted, and only if it had noted one.
    pub fn start_patch(&self, attempt: &Attempt, savepoint: Option<&str>) -> Value {
        let original = self.original_spec();
        let revision = |role| {
            let (spec, sha256) = self.version(attempt, role);
            Revision { changes: edits::between(&original, &spec), sha256 }
        };
        let (mut spec, _) = self.version(attempt, attempt.role);
        // The operator turns down a new nonce that comes without a path.
        let nonce = if savepoint.is_none_or(|it| self.resumes_from(it)) {
            self.nonce()
        } else {
            Some(self.next_nonce())
        };
        for (field, value) in [
            ("state", json!("running")),
            ("upgradeMode", json!("savepoint")),
            ("initialSavepointPath", json!(savepoint)),
            ("savepointRedeployNonce", json!(nonce)),
            // Left out, it would come from the operator's defaults.
            ("allowNonRestoredState", json!(false)),
        ] {
            edits::set(&mut spec, &["job", field], value);
        }
        let release = Release::of(spec["flinkVersion"].as_str().unwrap_or_default());
        if release.has(Change::ApplicationResults) {
            let fresh = format!("{}/results/{}", attempt.directory, attempt.job_id());
            configuration::set(&mut spec, RESULT_STORE_KEY, &fresh);
        }
        if !configuration::of(&spec).contains_key(RETENTION.0) {
            configuration::set(&mut spec, RETENTION.0, RETENTION.1);
            configuration::set(&mut spec, RETENTION_MARK, "true");
        }
        let record = Annotation {
            attempt: attempt.id.clone(),
            started: Some(attempt.role),
            generation: self.generation(),
            nonce,
            earlier_error: self.error_digest(),
            current: revision(attempt.role),
            previous: Some(revision(Role::Old)),
            temporary: Vec::new(),
        };
        self.patch(&spec, record)
    }

    /// Has the operator cancel the job. One that is cancelled over REST, it would start again.
    pub fn cancel_patch(&self, attempt: &Attempt) -> Value {
        let mut spec = self.permanent_spec();
        edits::set(&mut spec, &["job", "state"], "suspended".into());
        let permanent = spec.clone();
        edits::set(&mut spec, &["job", "upgradeMode"], "last-state".into());
        configuration::set(&mut spec, CANCEL_KEY, "true");
        let record = Annotation {
            attempt: attempt.id.clone(),
            started: None,
            generation: self.generation(),
            previous: self.record_of(attempt).and_then(|record| record.previous),
            temporary: edits::between(&permanent, &spec),
            ..self.record()
        };
        self.patch(&spec, record)
    }

    /// Tells the operator that the job, which Savegate has stopped, is meant to be down.
    pub fn suspension_patch(&self, attempt: &Attempt) -> Value {
        let mut spec = self.permanent_spec();
        edits::set(&mut spec, &["job", "state"], "suspended".into());
        let (attempt, generation) = (attempt.id.clone(), self.generation());
        self.patch(
            &spec,
            Annotation { attempt, started: None, generation, previous: None, ..self.record() },
        )
    }

    /// Takes back what was temporary. None of those fields restarts a job.
    pub fn closing_patch(&self) -> Option<Value> {
        let record = self.record();
        let closed = Annotation { temporary: Vec::new(), ..record.clone() };
        (closed != record).then(|| self.patch(&self.permanent_spec(), closed))
    }

    pub fn nonce(&self) -> Option<i64> {
        self.spec()["job"]["savepointRedeployNonce"].as_i64()
    }

    pub fn error_digest(&self) -> Option<String> {
        self.error().map(|error| hex::encode(&Sha256::digest(error)[..8]))
    }

    /// The operator remembers a nonce that has been taken out of the spec.
    fn next_nonce(&self) -> i64 {
        let recorded = self.reconciled_job()["savepointRedeployNonce"].as_i64();
        self.nonce().max(recorded).unwrap_or(0).wrapping_add(1)
    }

    /// Up to 1.15, the operator fails on a nonce for a session job whose ID it has cleared. It has
    /// no need of one if it holds the same savepoint.
    fn resumes_from(&self, savepoint: &str) -> bool {
        let job = self.reconciled_job();
        self.kind == Kind::FlinkSessionJob
            && self.job_id().is_none()
            && self.resume_path() == Some(savepoint)
            && (job["state"] == "suspended" && job["upgradeMode"] == "savepoint")
    }

    /// Kubernetes turns the patch down if the resource has changed since it was read.
    fn patch(&self, spec: &Value, mut record: Annotation) -> Value {
        record.generation = record.generation.saturating_add((spec != self.spec()).into());
        json!({
            "metadata": {
                "resourceVersion": self.object["metadata"]["resourceVersion"],
                "annotations": {RECORD_ANNOTATION: json!(record).to_string()},
            },
            "spec": difference(self.spec(), spec),
        })
    }
}
