//! The stored status outranks the controller that reads it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::*;
use crate::disruptions::Barrier;
use crate::harness::http;
use crate::harness::wired::UPGRADE;

#[test]
fn a_status_from_a_later_release_is_left_whole_and_reported() {
    let w = wired("later_release", "2.3");
    let old = newest_job(&w.t).running();
    let trial = Barrier::before(&w, "/savepoints");
    w.api.create(UPGRADE, &w.spec("v2"));
    trial.wait_until_reached(1);
    let events = w.api.path("events.k8s.io/v1", "events");
    let store = |status: &Value| {
        let patch = json!([{"op": "replace", "path": "/status", "value": status}]).to_string();
        let command = ["patch", "fju", UPGRADE, "--subresource=status", "--type=json"];
        must(w.t.kubectl(&[&command[..], &["--patch", &patch]].concat()));
        assert_eq!(w.api.status(UPGRADE).0, *status, "the API server does not keep it");
    };
    let own = w.api.status(UPGRADE).0;
    assert_eq!(own["version"], 2);

    for novelty in [
        json!({"version": 3}),
        json!({"fromTheFuture": {"holds": "something"}}),
        json!({"attempt": {"step": "FromTheFuture"}}),
    ] {
        let later = edited(&own, novelty);
        w.controller.restart_after(|| {
            trial.open();
            store(&later);
            http::succeed("DELETE", &events, &Value::Null);
        });
        let list = || http::get(&events)["items"].as_array().unwrap().clone();
        wait_for_warning(list, "StatusNotUnderstood");
        // Time for a controller that reports and carries on to show it.
        std::thread::sleep(Duration::from_secs(2));
        assert_eq!(w.api.status(UPGRADE).0, later);
        old.assert_never_interrupted();
    }

    w.controller.restart_after(|| store(&own));
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

/// That write is the one which fails for a controller whose view is out of date.
#[test]
fn what_an_attempt_needs_is_removed_only_after_its_end_is_stored() {
    // The ending is stored in the attempt's last step, and announced after it.
    const ENDING: &str = r#""phase":"Succeeded""#;
    let w = wired("tidied_last", "1.20");
    let jars = format!("{}/jars", w.t.flink.url);
    let is_uploaded = move |id: &str| http::get(&jars).to_string().contains(id);
    let (jar, was_there) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let (started, seen, look) = (jar.clone(), was_there.clone(), is_uploaded.clone());
    w.intercept(move |exchange| {
        if exchange.request.is("POST", "/run") {
            started.get_or_init(|| exchange.request.path.rsplit('/').nth(1).unwrap().to_owned());
        } else if exchange.request.is("PUT", "/status") && exchange.request.body().contains(ENDING)
        {
            seen.get_or_init(|| look(started.get().unwrap()));
        }
        exchange.forward()
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    w.api.expect(UPGRADE, "Succeeded");
    assert_eq!(was_there.get(), Some(&true), "the jar was deleted first");
    eventually("the jar to go", || (!is_uploaded(jar.get().unwrap())).then_some(()));
    w.assert_upgraded_through(&["v1", "v2"]);
}
