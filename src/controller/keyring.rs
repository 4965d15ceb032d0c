//! The key of each namespace, with which the secrets in its statuses and lines are sealed.
//!
//! It is read for each use, so that nothing is sealed with a key that someone has deleted.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde_json::Value;

use crate::api::{Attempt, JobSettings, Line, Spec};
use crate::mask;
use crate::mask::seal::{self, Key};
use crate::platform::ask_kubernetes;
use crate::upgrade::{Code, Fault};

const SECRET: &str = "savegate-key";
const ENTRY: &str = "key";

pub struct Keyring(Api<Secret>);

impl Keyring {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    /// No attempt begins with a secret that could not be sealed.
    pub async fn prepare(&self, spec: &Spec, found: Option<&JobSettings>) -> Result<(), Fault> {
        if !seal::secrets_in(&mut serde_json::json!([spec, found])).is_empty() {
            self.find_or_create().await?;
        }
        Ok(())
    }

    /// Seals the secrets in these parts of a document.
    pub async fn seal(&self, parts: Vec<&mut Value>) -> Result<(), Fault> {
        let secrets = Vec::from_iter(parts.into_iter().flat_map(seal::secrets_in));
        if secrets.is_empty() {
            return Ok(());
        }
        match self.find_or_create().await {
            Ok(key) => secrets.into_iter().for_each(|it| key.seal(it)),
            // These were stored in the clear before `prepare` could object, and a job may be down.
            Err(fault) if fault.is_permanent() => {
                tracing::warn!(%fault, "the spec's secrets are not encrypted in the status")
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// Opens what the key fits.
    pub async fn open(&self, document: &mut Value) -> Result<(), Fault> {
        let sealed = seal::sealed_in(document);
        if !sealed.is_empty()
            && let Some(key) = self.find().await?
        {
            sealed.into_iter().for_each(|it| key.open(it));
        }
        Ok(())
    }

    pub async fn sealed_line(&self, line: &Line) -> Result<Line, Fault> {
        let mut json = serde_json::json!(line);
        self.seal(versions_of(&mut json)).await?;
        serde_json::from_value(json).map_err(|error| unusable(&error.to_string()))
    }

    pub async fn opened_line(&self, line: Option<Line>) -> Result<Option<Line>, Fault> {
        let mut json = serde_json::json!(line);
        self.open(&mut json).await?;
        let mut line: Option<Line> =
            serde_json::from_value(json).map_err(|error| unusable(&error.to_string()))?;
        line.iter_mut().for_each(forget_unopened);
        Ok(line)
    }

    async fn find(&self) -> Result<Option<Key>, Fault> {
        let found =
            ask_kubernetes(&format!("show Secret {SECRET}"), self.0.get_opt(SECRET)).await?;
        Ok(found.and_then(|secret| Key::new(&secret.data?.get(ENTRY)?.0)))
    }

    async fn find_or_create(&self) -> Result<Key, Fault> {
        if let Some(key) = self.find().await? {
            return Ok(key);
        }
        let mut bytes = vec![0; seal::KEY_BYTES];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| unusable("there is no randomness"))?;
        let secret = Secret {
            metadata: ObjectMeta { name: Some(SECRET.into()), ..ObjectMeta::default() },
            data: Some([(ENTRY.into(), ByteString(bytes))].into()),
            immutable: Some(true),
            ..Secret::default()
        };
        let create = async {
            match self.0.create(&PostParams::default(), &secret).await {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
                other => other.map(drop),
            }
        };
        ask_kubernetes(&format!("create Secret {SECRET}, to encrypt the spec's secrets"), create)
            .await?;
        self.find().await?.ok_or_else(|| unusable("it holds no key"))
    }
}

/// The parts of a status that are copied from a spec.
pub fn copies_in(status: &mut Value) -> Vec<&mut Value> {
    let fields = status.as_object_mut().into_iter().flatten();
    let parts = fields.flat_map(|(name, part)| match name.as_str() {
        "line" => versions_of(part),
        "attempt" => named(part, &["inputs", "previous", "settings"]),
        "route" => named(part, &["version"]),
        "job" => named(part, &["target"]),
        _ => Vec::new(),
    });
    parts.collect()
}

fn versions_of(line: &mut Value) -> Vec<&mut Value> {
    let parts = named(line, &["runs", "settings"]).into_iter().flat_map(|part| match part {
        Value::Array(runs) => runs.iter_mut().filter_map(|run| run.get_mut("version")).collect(),
        settings => vec![settings],
    });
    parts.collect()
}

fn named<'a>(object: &'a mut Value, names: &[&str]) -> Vec<&'a mut Value> {
    let fields = object.as_object_mut().into_iter().flatten();
    fields.filter(|(name, _)| names.contains(&name.as_str())).map(|(_, it)| it).collect()
}

/// A version whose key is lost is as good as unknown.
pub fn forget_unopened(line: &mut Line) {
    for run in &mut line.runs {
        run.version.take_if(|version| mask::is_masked(version));
    }
    line.settings.iter_mut().for_each(|it| it.configuration.retain(|_, it| !mask::is_masked(it)));
}

/// No version may run with a sealed value in the place of its secret.
pub fn check_opened(attempt: &Attempt) -> Result<(), Fault> {
    if !mask::is_masked(&(attempt.version(attempt.role), &attempt.settings)) {
        return Ok(());
    }
    let message = format!(
        "Secret {SECRET} does not decrypt the version's secrets. Restore that Secret, or \
            run `savegate abort`."
    );
    Err(Fault::transient(Code::TargetUnusable, message))
}

fn unusable(why: &str) -> Fault {
    let message = format!("Savegate cannot use its Secret {SECRET}: {why}.");
    Fault::permanent(Code::TargetUnusable, message, "Restore it, or delete it to get a new one.")
}
