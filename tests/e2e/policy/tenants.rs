//! A resource reaches no further than its namespace's policy says, by any detour.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{assert_denied, plugin, policy};
use crate::harness::proxy::{Proxy, reply};
use crate::harness::{Scenario, edited, must};

on_flink!(no_detour_leads_past_a_policy, flink_2_3 = "2.3");
fn no_detour_leads_past_a_policy(t: &Scenario) {
    let (v1, old) = t.start_v1(&[]);
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = visits.clone();
    let neighbour = Proxy::start("", move |_| {
        counted.fetch_add(1, SeqCst);
        reply("404 Not Found")
    });
    let redirect = format!("302 Found\r\nlocation: {}/2.jar", neighbour.url);
    let own = Proxy::start("", move |_| reply(&redirect));
    std::fs::create_dir_all(t.dir.join("own")).unwrap();
    std::os::unix::fs::symlink(t.dir.join("other"), t.dir.join("own/link")).unwrap();
    let foreign = must(old.savepoint(&t.file_uri("other"), "CANONICAL"));
    let allow = json!({"savepoints": [t.file_uri("own")], "jars": [own.url, v1["jar"]], "addresses": [t.flink.url]});
    let name = policy(t, "tenant", json!({"allow": allow}));

    let usual = edited(
        &t.spec(&v1, &t.version("v2", &[])),
        json!({"savepoint": {"directory": t.file_uri("own")}}),
    );
    let broker = neighbour.url.replace("http://", "");
    for (detour, code) in [
        (json!({"to": {"jar": format!("{}/2.jar", own.url)}}), "NotAllowed"),
        (json!({"to": {"jar": format!("{}/2.jar", neighbour.url)}}), "SourceNotAllowed"),
        (json!({"to": {"jar": t.file_uri("controller.log")}}), "SourceNotAllowed"),
        (json!({"target": {"session": {"url": neighbour.url}}}), "NotAllowed"),
        (json!({"restoreFrom": {"path": foreign}}), "SourceNotAllowed"),
        (json!({"connectors": {"kafka": [{"bootstrapServers": broker}]}}), "SourceNotAllowed"),
        (
            json!({"connectors": {"iceberg": [{"catalog": neighbour.url, "table": "a.b"}]}}),
            "SourceNotAllowed",
        ),
        (json!({"savepoint": {"directory": t.file_uri("own/link")}}), "SourceNotAllowed"),
    ] {
        let status = t.apply(&edited(&usual, detour.clone())).wait_for("Refused");
        assert_eq!(status.finding(code)["policy"], name, "{detour}");
    }
    assert_denied(plugin(t, &["savepoint", "upgrade"]), "not among the allowed savepoints");
    let climbing = json!({"savepoint": {"directory": t.file_uri("own/../other")}});
    t.apply(&edited(&usual, climbing)).wait_for("Refused").finding("InvalidSpec");
    for target in [
        json!({"service": "flink.other"}),
        json!({"service": "flink", "rest": {"secretName": "../other/key"}}),
    ] {
        let mut spec = edited(&usual, json!({"target": {"session": target}}));
        spec["target"]["session"].as_object_mut().unwrap().remove("url");
        assert_denied(t.try_apply("upgrade", &spec), "should match");
    }

    assert_eq!(visits.load(SeqCst), 0);
    assert_eq!(std::fs::read_dir(t.dir.join("other")).unwrap().count(), 1);
    old.assert_never_interrupted();
}
