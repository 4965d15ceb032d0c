//! The S3 server of `e2e/node/services.yaml`, and a test's prefix in its bucket.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::tunnel::Tunnel;
use super::{Node, SHARED};
use crate::harness::{curl, must, run};

const ENDPOINT: &str = "http://services.savegate-e2e.svc:9000";
const BUCKET: &str = "savegate";
const ACCESS_KEY: &str = "e2e-access-key";
const SECRET_KEY: &str = "e2e-secret-key";

pub fn environment() -> Value {
    json!({
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": ENDPOINT,
        // A client that misses the keys must not go looking for a cloud's metadata service.
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": ENDPOINT,
    })
}

impl Node {
    /// For a controller that runs on the node, and not in a pod.
    pub fn store_environment(&self) -> BTreeMap<String, String> {
        serde_json::from_value(environment()).unwrap()
    }

    pub fn s3_uri(&self, path: &str) -> String {
        format!("s3://{BUCKET}/{}/{path}", self.name)
    }

    /// Lines of Flink's configuration for small pods that start quickly and keep their state on
    /// S3. No value has a space. The keys come from the Secret `s3`, through `envFrom`.
    pub fn flink_properties(&self) -> String {
        let (checkpoints, savepoints) = (self.s3_uri("checkpoints"), self.s3_uri("savepoints"));
        format!(
            "jobmanager.memory.process.size: 1024m
taskmanager.memory.process.size: 1280m
cluster.registration.error-delay: 1s
cluster.registration.refused-registration-delay: 1s
security.delegation.tokens.enabled: false
s3.endpoint: {ENDPOINT}
s3.path.style.access: true
execution.checkpointing.dir: {checkpoints}
execution.checkpointing.savepoint-dir: {savepoints}
"
        )
    }

    /// Uploads a file, and gives its URI.
    pub fn put_on_s3(&self, file: &Path, path: &str) -> String {
        request(&format!("/{}/{path}", self.name), &["--upload-file", &file.to_string_lossy()]);
        self.s3_uri(path)
    }

    /// Downloads an object to a scratch file.
    pub fn get_from_s3(&self, uri: &str) -> Vec<u8> {
        let file = self.dir.join("download");
        request(key(uri), &["--output", &file.to_string_lossy()]);
        std::fs::read(file).unwrap()
    }

    pub fn overwrite_on_s3(&self, uri: &str, bytes: &[u8]) {
        let file = self.dir.join("upload");
        std::fs::write(&file, bytes).unwrap();
        request(key(uri), &["--upload-file", &file.to_string_lossy()]);
    }

    pub fn delete_from_s3(&self, uris: &[String]) {
        let keys = uris.iter().map(|uri| format!("<Object><Key>{}</Key></Object>", &key(uri)[1..]));
        let body = format!("<Delete><Quiet>true</Quiet>{}</Delete>", String::from_iter(keys));
        let checksum = format!("x-amz-checksum-sha256: {}", BASE64.encode(Sha256::digest(&body)));
        if !uris.is_empty() {
            request("?delete=", &["--header", &checksum, "--data-raw", &body]);
        }
    }

    /// The URIs of the first thousand objects below `path`.
    pub fn list_s3(&self, path: &str) -> Vec<String> {
        let prefix = format!("{}/{path}", self.name).replace('/', "%2F");
        let listing = request(&format!("?list-type=2&prefix={prefix}"), &[]);
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split_once("</Key>"));
        keys.map(|(key, _)| format!("s3://{BUCKET}/{key}")).collect()
    }
}

fn key(uri: &str) -> &str {
    uri.strip_prefix(&format!("s3://{BUCKET}")).expect("an object of the bucket")
}

/// Not through the API server's proxy, which would drop the signature.
fn request(path: &str, options: &[&str]) -> String {
    let forward = ["port-forward", "--address=127.0.0.1", "-n", SHARED, "service/services", ":s3"];
    let tunnel = Tunnel::open(&forward);
    let mut command = curl(&format!("{}/{BUCKET}{path}", tunnel.url));
    command.args(["--aws-sigv4", "aws:amz:us-east-1:s3"]);
    command.args(["--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
    must(run(command.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options)))
}
