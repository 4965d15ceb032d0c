//! A `main()` that hangs in the probe holds up nothing but its own attempt.

use super::*;

/// A dry run on a job of its own, whose `main()` hangs until this is dropped.
struct Hanging {
    hold: PathBuf,
    upgrade: Upgrade,
}

impl Hanging {
    fn start_job(t: &Scenario) -> (Value, Job) {
        let version = version_aside(t, "v1", &["--name", &format!("{}-neighbour", t.name)]);
        let job = t.start(&version);
        (version, job)
    }

    fn begin(t: &Scenario, resource: &str, from: &Value) -> Self {
        let (hold, reached) = (t.dir.join("hold-main"), t.dir.join("in-main"));
        std::fs::write(&hold, "").unwrap();
        let name = format!("{}-neighbour", t.name);
        let (hold_path, reached_path) = (hold.to_str().unwrap(), reached.to_str().unwrap());
        let options = ["--name", &name, "--hold-main-if", hold_path, "--mark-main", reached_path];
        let dry = json!({"target": {"session": {"jobName": name}}, "dryRun": true});
        let spec = spec(t, from, &version_aside(t, "v2", &options), dry);
        let hanging = Self { hold, upgrade: must(t.try_apply(resource, &spec)) };
        eventually("main() to hang", || reached.exists().then_some(()));
        hanging
    }
}

impl Drop for Hanging {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.hold);
    }
}

#[test]
fn a_stopped_job_does_not_wait_for_a_neighbours_probe() {
    let t = watched("neighbour", "2.3");
    let hold = t.dir.join("hold-stop");
    std::fs::write(&hold, "").unwrap();
    let (neighbour, _) = Hanging::start_job(&t);
    let (v1, _) = t.start_v1(&["--hold-stop-if", hold.to_str().unwrap()]);
    let upgrade = t.apply(&spec(&t, &v1, &t.version("v2", &[]), json!({})));
    upgrade.wait_for("Stopping");
    let hanging = Hanging::begin(&t, "neighbour", &neighbour);
    // A controller that has just taken over has no report left from before the stop.
    std::fs::remove_file(t.dir.join("in-main")).unwrap();
    t.restart_controller();
    eventually("main() to hang again", || t.dir.join("in-main").exists().then_some(()));

    std::fs::remove_file(hold).unwrap();
    upgrade.wait_for("Succeeded");
    let status = hanging.upgrade.status();
    assert_eq!(status.phase(), "Checking", "the job was down until the probe gave up: {status}");
    t.output.assert_continuous(&["v1", "v2"]);
}

#[test]
fn an_abort_does_not_wait_for_a_probe() {
    let t = watched("abort_probe", "1.20");
    let (from, job) = Hanging::start_job(&t);
    let hanging = Hanging::begin(&t, "upgrade", &from);
    // Far less than the probe is given, and far more than an abort needs.
    let abort = ["abort", "upgrade", "--namespace", &t.name, "--timeout", "60s"];
    must(run(savegate().args(abort)));
    assert_ended(&hanging.upgrade.status(), "Refused", "Aborted");
    job.assert_never_interrupted();
}
