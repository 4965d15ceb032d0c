//! The JobManager's pod and configuration as the operator would make them, for the probe.

use serde_json::{Map, Value, json};

use super::configuration::{self, Configuration};
use super::edits;
use super::resource::OperatorResource;
use crate::api::Version;

pub const MAIN_CONTAINER: &str = "flink-main-container";
const MERGE_BY_NAME: &str = "kubernetes.operator.pod-template.merge-arrays-by-name";
/// What Flink's REST API shows in place of a secret.
const HIDDEN: &str = "******";
/// Keys that the operator derives from one version's fields, or that name one running JobManager.
const NOT_INHERITED: [&str; 6] = [
    "$internal.",
    "pipeline.jars",
    "pipeline.classpaths",
    "parallelism.default",
    "web.tmpdir",
    "kubernetes.pod-template-file",
];

/// The path of a jar that is in the pod.
pub fn local_path(uri: &str) -> Option<&str> {
    let path = uri.strip_prefix("local:").or(uri.strip_prefix("file:")).unwrap_or(uri);
    Some(path.strip_prefix("//").unwrap_or(path)).filter(|path| path.starts_with('/'))
}

/// The part of a running JobManager's configuration that is not from the spec.
pub fn defaults(resource: &OperatorResource, mut effective: Configuration) -> Configuration {
    let own = configuration::of(resource.spec());
    effective.retain(|key, value| {
        value != HIDDEN
            && !own.contains_key(key)
            && !NOT_INHERITED.iter().any(|prefix| key.starts_with(prefix))
    });
    effective
}

/// The job of a spec, with the configuration that its `main()` would see.
pub fn program(name: &str, spec: &Value, defaults: Configuration) -> Version {
    let job = &spec["job"];
    let mut settings = defaults;
    settings.insert("pipeline.name".to_owned(), name.to_owned());
    settings.extend(configuration::of(spec));
    let slots = settings.get("taskmanager.numberOfTaskSlots").and_then(|n| n.trim().parse().ok());
    let parallelism = match spec["taskManager"]["replicas"].as_i64() {
        Some(replicas) => Some(replicas.saturating_mul(slots.unwrap_or(1))),
        None => job["parallelism"].as_i64(),
    };
    Version {
        jar: job["jarURI"].as_str().map(str::to_owned),
        entry_class: job["entryClass"].as_str().map(str::to_owned),
        args: serde_json::from_value(job["args"].clone()).ok(),
        parallelism: parallelism.and_then(|n| n.try_into().ok()).filter(|n| *n > 0),
        flink_configuration: settings.into_iter().map(|(key, text)| (key, text.into())).collect(),
        ..Version::default()
    }
}

/// Has the probe load the program as that kind of JobManager does.
pub fn arguments(program: &Version, standalone: bool) -> Vec<String> {
    let jar = program.jar.as_deref().and_then(local_path);
    if !standalone {
        return jar.map_or(Vec::new(), |path| vec!["--jars".into(), format!("local://{path}")]);
    }
    // Only here are the job's arguments those of a container, where `$(VARIABLE)` is expanded.
    let class_path = jar.map(|path| format!("-Dpipeline.classpaths=file://{path}"));
    class_path.into_iter().chain(["--".into()]).chain(program.arguments().to_vec()).collect()
}

/// The JobManager's pod template, with what the operator and Flink add from other fields.
pub fn template(spec: &Value, settings: &Configuration) -> Value {
    let mut template = json!({"spec": {"containers": []}});
    for layer in [&spec["podTemplate"], &spec["jobManager"]["podTemplate"]] {
        overlay(&mut template, layer, configuration::is_on(settings, MERGE_BY_NAME));
    }
    let setting = |keys: &[&str]| keys.iter().find_map(|key| settings.get(*key)).cloned();
    let field = |name: &str| spec[name].as_str().map(str::to_owned);
    let mut pod = template["spec"].clone();
    let mut containers = pod["containers"].as_array().cloned().unwrap_or_default();
    let at = containers.iter().position(|container| container["name"] == MAIN_CONTAINER);
    let mut main = at.map_or(json!({"name": MAIN_CONTAINER}), |at| containers.remove(at));

    let image = setting(&["kubernetes.container.image.ref", "kubernetes.container.image"]);
    put(&mut main, "image", field("image").or(image));
    let policy = setting(&["kubernetes.container.image.pull-policy"]);
    put(&mut main, "imagePullPolicy", field("imagePullPolicy").or(policy));
    let account = setting(&["kubernetes.jobmanager.service-account"]).or(field("serviceAccount"));
    put(&mut pod, "serviceAccountName", account.or(setting(&["kubernetes.service-account"])));

    for (key, value) in settings {
        if let Some(name) = key.strip_prefix("containerized.master.env.") {
            push(&mut main, "env", json!({"name": name, "value": value}));
        }
    }
    let list = |key| setting(&[key]).map(|text| entries(&text)).unwrap_or_default();
    let map = |key| setting(&[key]).map(|text| pairs(&text)).unwrap_or_default();
    for name in list("kubernetes.container.image.pull-secrets") {
        push(&mut pod, "imagePullSecrets", json!({"name": name}));
    }
    for source in list("kubernetes.env.secretKeyRef").iter().map(|entry| json!(pairs(entry))) {
        let from = json!({"secretKeyRef": {"name": source["secret"], "key": source["key"]}});
        push(&mut main, "env", json!({"name": source["env"], "valueFrom": from}));
    }
    for (secret, path) in map("kubernetes.secrets") {
        let name = format!("{secret}-volume");
        push(&mut pod, "volumes", json!({"name": name, "secret": {"secretName": secret}}));
        push(&mut main, "volumeMounts", json!({"name": name, "mountPath": path}));
    }
    for (label, value) in map("kubernetes.jobmanager.node-selector") {
        edits::set(&mut pod, &["nodeSelector", &label], value);
    }
    for toleration in list("kubernetes.jobmanager.tolerations") {
        let mut fields = pairs(&toleration);
        fields.remove("tolerationSeconds");
        push(&mut pod, "tolerations", fields.into());
    }
    for (key, place) in [
        ("kubernetes.jobmanager.annotations", "annotations"),
        ("kubernetes.jobmanager.labels", "labels"),
    ] {
        for (name, value) in map(key) {
            edits::set(&mut template, &["metadata", place, &name], value);
        }
    }
    containers.insert(0, main);
    edits::set(&mut pod, &["containers"], containers.into());
    edits::set(&mut template, &["spec"], pod);
    template
}

/// The operator merges lists item by item: by position, or on request by name.
fn overlay(base: &mut Value, layer: &Value, by_name: bool) {
    match (base, layer) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(more)) => {
            for (key, value) in more {
                overlay(fields.entry(key).or_insert(Value::Null), value, by_name);
            }
        }
        (Value::Array(items), Value::Array(more)) => {
            let named = by_name && items.iter().chain(more).all(|item| item["name"].is_string());
            for (at, item) in more.iter().enumerate() {
                let partner = match named {
                    true => items.iter_mut().find(|other| other["name"] == item["name"]),
                    false => items.get_mut(at),
                };
                match partner {
                    Some(partner) if partner.is_object() => overlay(partner, item, by_name),
                    Some(_) => {}
                    None => items.push(item.clone()),
                }
            }
        }
        (base, value) => *base = value.clone(),
    }
}

fn put(object: &mut Value, field: &str, value: Option<String>) {
    if let Some(value) = value {
        edits::set(object, &[field], value.into());
    }
}

fn push(object: &mut Value, list: &str, item: Value) {
    let mut items = object[list].as_array().cloned().unwrap_or_default();
    items.push(item);
    edits::set(object, &[list], items.into());
}

/// A list in Flink's configuration: `a;b`, or YAML's flow style.
fn entries(text: &str) -> Vec<String> {
    let as_text = |item: Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    match serde_saphyr::from_str::<Vec<Value>>(text) {
        Ok(items) => items.into_iter().map(as_text).collect(),
        Err(_) => {
            text.split(';').map(str::trim).filter(|s| !s.is_empty()).map(Into::into).collect()
        }
    }
}

/// A map in Flink's configuration: `a:1,b:2`, or YAML's flow style.
fn pairs(text: &str) -> Map<String, Value> {
    let text = text.trim().trim_start_matches('{').trim_end_matches('}');
    let bare = |part: &str| part.trim().trim_matches(['"', '\'']).to_owned();
    let pairs = text.split(',').filter_map(|pair| pair.split_once(':'));
    pairs.map(|(key, value)| (bare(key), bare(value).into())).collect()
}
