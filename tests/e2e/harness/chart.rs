//! The chart's objects, for tests that have an API server and no pods.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::node::repository;
use super::{edited, kubectl, must, run};

/// Of the release `savegate` in that namespace.
pub fn render(namespace: &str, values: &Value) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new("helm");
    helm.args(["template", "savegate", &repository("charts/savegate"), "--namespace", namespace]);
    let yaml = run(helm.arg("-f").arg(file.path()))?;
    Ok(yaml.split("\n---\n").map(|object| serde_saphyr::from_str(object).unwrap()).collect())
}

/// Installs the admission policies and the cluster roles, so that they hold in `watched` alone.
pub fn install_rules(namespace: &str, watched: &str, values: Value) {
    let values = edited(&json!({"watchNamespaces": [watched]}), values);
    let mut objects = must(render(namespace, &values));
    objects.retain(|it| {
        it["kind"] == "ClusterRole" || it["apiVersion"] == "admissionregistration.k8s.io/v1"
    });
    for object in objects.iter_mut().filter(|it| it["spec"]["validationActions"] == json!(["Deny"]))
    {
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": watched}});
        object["spec"]["matchResources"] = json!({"namespaceSelector": here});
    }
    must(apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), &[]));
}

/// A forced server-side apply, as Argo CD makes it. `options` go to kubectl.
pub fn apply(manifest: &Value, options: &[&str]) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest.to_string()).unwrap();
    let apply =
        ["apply", "--server-side", "--force-conflicts", "--field-manager=argocd-controller", "-f"];
    run(kubectl().args(options).args(apply).arg(file.path()))
}

/// Gives a user the rules of these cluster roles in one namespace.
pub fn grant(namespace: &str, user: &str, roles: &[&str]) {
    for role in roles {
        let (name, role) = (format!("{user}-{role}"), format!("--clusterrole={role}"));
        must(run(kubectl().args([
            "create",
            "rolebinding",
            &name,
            &role,
            "--user",
            user,
            "-n",
            namespace,
        ])));
    }
}
