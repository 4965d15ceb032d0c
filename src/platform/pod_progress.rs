//! How far a pod of the probe or of a standby has come, and whether waiting can help.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;

use super::pods;
use super::probe_job::VOLUME;

/// Enough for an autoscaler to announce a node, or for a controller to fill a Secret in.
const GRACE: Duration = Duration::from_secs(20);
/// What Cluster Autoscaler and Karpenter say when a node is on its way.
const NODE_COMING: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

#[derive(Debug, PartialEq)]
pub enum Progress {
    Starting(String),
    Stuck(String),
    Running,
    Ended { pod: String, how: String },
}

/// `events` are about the pod, or about the Job while it has none.
pub fn of(pod: Option<&Pod>, container: &str, events: &[Event], waited: Duration) -> Progress {
    let said = |reason: &'static str| {
        let events = events.iter().filter(move |event| event.reason.as_deref() == Some(reason));
        events.filter_map(|event| event.message.clone())
    };
    let stuck_if = |permanent: bool, cause| match permanent {
        true => Progress::Stuck(cause),
        false => Progress::Starting(cause),
    };
    let Some(pod) = pod else {
        return match said("FailedCreate").next_back() {
            Some(cause) => Progress::Stuck(cause),
            None => Progress::Starting("its Job has made no pod".into()),
        };
    };
    // By the container, because an injected sidecar keeps the pod running.
    if let Some(exit) = pods::container(pod, container).and_then(pods::last_exit) {
        let reason = exit.reason.as_deref().unwrap_or("Error");
        let how = format!("it exited with status {} ({reason})", exit.exit_code);
        return Progress::Ended { pod: pod.name_any(), how };
    }
    if pods::has_ended(pod) {
        let message = pod.status.as_ref().and_then(|status| status.message.clone());
        return Progress::Stuck(pods::crash(pod).or(message).unwrap_or("it was ended".into()));
    }
    if pods::is_running(pod, container) {
        return Progress::Running;
    }
    if let Some(cause) = pods::dead_end(pod) {
        return Progress::Stuck(cause);
    }
    if let Some(cause) = pods::unschedulable(pod) {
        let node_coming = NODE_COMING.iter().any(|reason| said(reason).next().is_some());
        return stuck_if(waited > GRACE && !node_coming, cause);
    }
    let mut mounts = said("FailedMount").filter(|cause| !cause.contains(&format!("\"{VOLUME}\"")));
    let mounted = said("Pulling").chain(said("Pulled")).next().is_some();
    match mounts.next_back().or_else(|| said("FailedAttachVolume").next_back()) {
        Some(cause) if !mounted => {
            let permanent = cause.contains("not found") || cause.contains("Multi-Attach");
            stuck_if(waited > GRACE && permanent, cause)
        }
        _ => Progress::Starting("it has not started".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn progress(status: Option<Value>, events: &[(&str, &str)], seconds: u64) -> Progress {
        let pod = status.map(|status| serde_json::from_value(json!({"status": status})).unwrap());
        let event = |&(reason, message): &(&str, &str)| Event {
            reason: Some(reason.into()),
            message: Some(message.into()),
            ..Event::default()
        };
        let events: Vec<_> = events.iter().map(event).collect();
        of(pod.as_ref(), "flink", &events, Duration::from_secs(seconds))
    }

    #[test]
    fn a_pod_that_cannot_be_created_is_stuck_at_once() {
        let quota = progress(None, &[("FailedCreate", "exceeded quota")], 0);
        assert_eq!(quota, Progress::Stuck("exceeded quota".into()));
    }

    #[test]
    fn an_unschedulable_pod_waits_only_for_a_node_that_is_coming() {
        let status = || Some(json!({"conditions": [{"reason": "Unschedulable"}]}));
        assert!(matches!(progress(status(), &[], 1), Progress::Starting(_)));
        assert!(matches!(progress(status(), &[], 30), Progress::Stuck(_)));
        assert!(matches!(
            progress(status(), &[("TriggeredScaleUp", "")], 30),
            Progress::Starting(_)
        ));
    }

    #[test]
    fn a_missing_volume_counts_unless_it_is_ours_or_has_turned_up() {
        let stuck =
            |events: &[_]| matches!(progress(Some(json!({})), events, 30), Progress::Stuck(_));
        let theirs = ("FailedMount", r#"volume "keys" : secret "keys" not found"#);
        assert!(stuck(&[theirs]));
        assert!(!stuck(&[theirs, ("Pulling", "")]));
        assert!(!stuck(&[("FailedMount", r#"volume "savegate-probe" : configmap not found"#)]));
    }

    #[test]
    fn the_probe_has_ended_though_a_sidecar_runs() {
        let containers = json!([
            {"name": "proxy", "state": {"running": {}}},
            {"name": "flink", "state": {"terminated": {"exitCode": 0}}},
        ]);
        let status = json!({"phase": "Running", "containerStatuses": containers});
        assert!(matches!(progress(Some(status), &[], 0), Progress::Ended { .. }));
    }
}
