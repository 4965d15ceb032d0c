//! The API server in plain HTTP, so that a proxy can read the requests and a test can poll cheaply.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use super::controller::install_crds;
use super::upgrade::Status;
use super::{eventually, http, kubectl};

/// One `kubectl proxy`, which lives while any test uses it.
struct Gateway {
    process: Child,
    url: String,
}

impl Gateway {
    fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Gateway>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        shared.upgrade().unwrap_or_else(|| {
            let mut command = kubectl();
            command.args(["proxy", "--port=0"]).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut process = command.spawn().expect("kubectl starts");
            let mut line = String::new();
            BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
            let address = line.split_whitespace().last().expect("kubectl proxy gives its address");
            let gateway = Arc::new(Self { process, url: format!("http://{address}") });
            *shared = Arc::downgrade(&gateway);
            gateway
        })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A new namespace, and the FlinkJobUpgrades in it.
#[derive(Clone)]
pub struct Api {
    gateway: Arc<Gateway>,
    namespace: String,
}

impl Api {
    pub fn new(namespace: &str) -> Self {
        install_crds();
        let api = Self { gateway: Gateway::shared(), namespace: namespace.to_owned() };
        let namespaces = format!("{}/api/v1/namespaces", api.url());
        http::succeed("POST", &namespaces, &json!({"metadata": {"name": namespace}}));
        api
    }

    pub fn url(&self) -> &str {
        &self.gateway.url
    }

    /// Such as `path("coordination.k8s.io/v1", "leases/name")`.
    pub fn path(&self, group: &str, rest: &str) -> String {
        format!("{}/apis/{group}/namespaces/{}/{rest}", self.url(), self.namespace)
    }

    fn resource(&self, name: &str) -> String {
        let path = self.path("savegate.dev/v1alpha1", &format!("flinkjobupgrades/{name}"));
        path.trim_end_matches('/').to_owned()
    }

    pub fn create(&self, name: &str, spec: &Value) {
        let manifest = json!({
            "apiVersion": "savegate.dev/v1alpha1",
            "kind": "FlinkJobUpgrade",
            "metadata": {"name": name},
            "spec": spec,
        });
        http::succeed("POST", &self.resource(""), &manifest);
    }

    /// Merges the changes into the spec.
    pub fn edit(&self, name: &str, changes: &Value) {
        http::succeed("PATCH", &self.resource(name), &json!({"spec": changes}));
    }

    /// Does not wait for finalizers. The empty name deletes all.
    pub fn delete(&self, name: &str) {
        http::succeed("DELETE", &self.resource(name), &Value::Null);
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        let (status, object) = http::call("GET", &self.resource(name), &Value::Null);
        assert!(status == 200 || status == 404, "{status} {object}");
        (status == 200).then_some(object)
    }

    pub fn status(&self, name: &str) -> Status {
        Status(self.get(name).expect("the resource exists")["status"].take())
    }

    /// Waits until the controller has nothing left to do for the current spec.
    #[track_caller]
    pub fn outcome(&self, name: &str) -> Status {
        eventually("the attempt to end", || {
            let mut object = self.get(name).expect("the resource exists");
            let status = Status(object["status"].take());
            let current = status["observedGeneration"] == object["metadata"]["generation"];
            let released = object["metadata"]["finalizers"].is_null();
            (current && released && status.is_final()).then_some(status)
        })
    }

    #[track_caller]
    pub fn expect(&self, name: &str, phase: &str) -> Status {
        let status = self.outcome(name);
        assert_eq!(status.phase(), phase, "{status}");
        status
    }
}
