//! Flink's REST API behind a token, or behind Flink's own mutual TLS.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::proxy::{Proxy, reply};
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, must, run, stack};

const TOKEN: &str = "a-token-that-must-not-show";

fn reached(spec: &Value, url: &str, secret: Option<&str>) -> Value {
    let rest = secret.map(|name| json!({"secretName": name}));
    edited(spec, json!({"target": {"session": {"url": url, "rest": rest}}}))
}

fn reason(status: &Status) -> &Value {
    &status.condition("Ready")["reason"]
}

on_flink!(a_token_is_sent_and_never_shown, flink_1_20 = "1.20");
fn a_token_is_sent_and_never_shown(t: &Scenario) {
    let guard = Proxy::start(&t.flink.url, |request| match request.header("authorization") {
        Some(given) if given == format!("Bearer {TOKEN}") => request.forward(),
        _ => reply("401 Unauthorized"),
    });
    let (v1, _) = t.start_v1(&[]);
    let spec = t.spec(&v1, &t.version("v2", &[]));
    let status = t.apply(&reached(&spec, &guard.url, None)).wait_for("Pending");
    assert!(status.condition("Ready")["message"].to_string().contains("401"), "{status}");

    let secret = |name, entry: &str| {
        must(t.kubectl(&["create", "secret", "generic", name, "--from-literal", entry]))
    };
    secret("broken", &format!("token={TOKEN}\nand a second line"));
    t.apply(&reached(&spec, &guard.url, Some("broken")))
        .wait_for("Refused")
        .finding("TargetUnusable");
    secret("rest", &format!("token={TOKEN}\n"));
    let upgrade = t.apply(&reached(&spec, &guard.url, Some("rest")));
    let status = upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    let told = format!("{status}{:?}{}", upgrade.events(), t.controller_log());
    assert!(!told.contains(TOKEN));
}

struct JobManager(Child);

impl Drop for JobManager {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A JobManager that wants `tls.crt` from its clients and shows the same. Gives its URL.
fn start_job_manager(directory: &Path) -> (JobManager, String) {
    let tool = |program: &str, args: &str| {
        must(run(Command::new(program).current_dir(directory).args(args.split(' '))))
    };
    tool(
        "openssl",
        "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=flink -keyout tls.key -out tls.crt \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    );
    tool(
        "openssl",
        "pkcs12 -export -inkey tls.key -in tls.crt -out store.p12 -passout pass:secret",
    );
    let port = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (rest, store) = (port(), directory.join("store.p12").display().to_string());
    let config = format!(
        "rest: {{address: 127.0.0.1, bind-address: 127.0.0.1, port: {rest}}}
jobmanager: {{bind-host: 127.0.0.1, rpc: {{address: 127.0.0.1, port: {}}}}}
security.delegation.tokens.enabled: false
security.ssl.algorithms: TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
security.ssl.rest: {{enabled: true, authentication-enabled: true, key-password: secret,
  keystore: '{store}', keystore-password: secret, truststore: '{store}', truststore-password: secret}}",
        port(),
    );
    std::fs::write(directory.join("config.yaml"), config).unwrap();
    let libraries = format!("{}/flink-2.3.0/lib/*", stack("SAVEGATE_TOOLS"));
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &libraries]);
    java.arg(format!("-Djava.io.tmpdir={}", directory.display()));
    java.arg("org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint");
    java.arg("--configDir").arg(directory).stdout(Stdio::null()).stderr(Stdio::null());
    (JobManager(java.spawn().unwrap()), format!("https://127.0.0.1:{rest}"))
}

on_flink!(mutual_tls_needs_both_certificates, flink_2_3 = "2.3");
fn mutual_tls_needs_both_certificates(t: &Scenario) {
    let (_job_manager, url) = start_job_manager(&t.dir);
    let spec = t.spec(&t.version("v1", &[]), &t.version("v2", &[]));
    t.restart_controller();
    let (authority, client) =
        (("ca.crt", "tls.crt"), [("tls.crt", "tls.crt"), ("tls.key", "tls.key")]);
    for (name, files, expected) in [
        // Only Flink itself can say that it runs no such job.
        ("both", [&client[..], &[authority]].concat(), "NoRunningJob"),
        ("no-client", vec![authority], "FlinkUnreachable"),
        ("no-authority", client.to_vec(), "FlinkUnreachable"),
    ] {
        let files = files
            .iter()
            .map(|(key, file)| format!("--from-file={key}={}", t.dir.join(file).display()));
        let files: Vec<_> = files.collect();
        let create = ["create", "secret", "generic", name]
            .into_iter()
            .chain(files.iter().map(String::as_str));
        must(t.kubectl(&create.collect::<Vec<_>>()));
        let upgrade = t.apply(&reached(&spec, &url, Some(name)));
        let status =
            upgrade.wait_until(expected, |status| name != "both" || reason(status) == expected);
        assert_eq!(reason(&status), expected, "{status}");
    }
}
