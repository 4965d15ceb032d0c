//! From `kubectl apply` to a refusal, beside the earlier controller of `e2e/released.sh`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{median, spread};
use crate::harness::api::Api;
use crate::harness::controller::Controller;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited};

const WARM_UP: usize = 2;
const ROUNDS: usize = 9;
const LONGEST: Duration = Duration::from_secs(60);

#[test]
#[ignore = "a measurement: run `make bench`"]
fn refusal() {
    let t = Scenario::new("bench", "2.3");
    let (v1, job) = t.start_v1(&[]);
    let names = ["earlier", "present"].map(|it| format!("{}-{it}", t.name));
    let apis = names.each_ref().map(|namespace| Api::new(namespace));
    let _controllers = [
        Controller::start_released(&names[0], &t.dir.join("earlier.log"), |_| {}),
        Controller::start_with(&names[1], &t.dir.join("controller.log"), |_| {}),
    ];
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..WARM_UP + ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            // Another version each time, so that nothing about it is known.
            let to = t.version(&format!("v2-{round}"), &["--state", "seen"]);
            let own = json!({"savepoint": {"directory": t.file_uri(&names[side])}});
            let spec = edited(&t.spec(&v1, &to), own);
            let began = Instant::now();
            match round {
                0 => apis[side].create("upgrade", &spec),
                _ => apis[side].edit("upgrade", &spec),
            }
            // The usual wait looks too seldom for a measurement.
            let has_ended = |status: Status| {
                status["history"].as_array().is_some_and(|all| {
                    all.last().is_some_and(|last| last["generation"] == round + 1)
                })
            };
            while !has_ended(apis[side].status("upgrade")) && began.elapsed() < LONGEST {
                std::thread::sleep(Duration::from_millis(30));
            }
            times[side].extend((round >= WARM_UP).then(|| began.elapsed().as_secs_f64()));
            apis[side].expect("upgrade", "Refused").finding("StateRenamed");
        }
    }
    job.assert_never_interrupted();
    let [earlier, present] = &times;
    println!("\n| To a refusal, {ROUNDS} rounds | Earlier | Present | Ratio |\n|---|---|---|---|");
    let ratio = median(present) / median(earlier);
    println!("| A renamed state | {} | {} | {ratio:.2} |", spread(earlier), spread(present));
}
