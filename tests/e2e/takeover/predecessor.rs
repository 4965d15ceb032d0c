//! The earlier controller, behind proxies that kill it at a chosen point of its attempt.
//!
//! If `SAVEGATE_E2E_STATUSES` names a directory, the resource is saved there at each stage.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::harness::controller::Controller;
use crate::harness::proxy::{Proxy, Request};
use crate::harness::wired::kubeconfig;
use crate::harness::{eventually, http};

/// It stores `Verify`, and `Start` before the request is counted, only if a read takes over 200 ms.
const SLOW_READ: Duration = Duration::from_millis(300);

/// Where it dies. The stages are named by `stage`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// The stage is stored, and its request is not sent.
    Entering(&'static str),
    /// Flink is at work on the request. The test's proxy before Flink has to call `kill`.
    During(&'static str),
    /// The request has had its effect, and the next stage is not stored.
    Leaving(&'static str),
}

impl Point {
    fn needs_slow_reads(self) -> bool {
        let (Self::Entering(stage) | Self::During(stage) | Self::Leaving(stage)) = self;
        ["Verify", "Verify-old", "Start", "Start-old"].contains(&stage)
    }
}

/// The step and how far it has got, such as `Start-old-counted`. Without an attempt, the phase.
fn stage(status: &Value) -> String {
    let (attempt, progress) = (&status["attempt"], &status["attempt"]["progress"]);
    let Some(step) = attempt["step"].as_str() else {
        return status["phase"].as_str().unwrap_or_default().to_owned();
    };
    let marks = [
        ("-old", attempt["role"] == "Old"),
        ("-again", step == "Gate" && attempt["standbyJobId"].is_string()),
        ("-counted", progress["unanswered"].is_i64()),
        ("-rejected", progress["rejection"].is_string()),
        ("-restored", progress["restored"] == true),
        ("-ended", step == "Cancel" && progress["steadySince"].is_string()),
    ];
    marks.iter().filter(|(_, applies)| *applies).fold(step.to_owned(), |name, it| name + it.0)
}

pub struct Place<'a> {
    /// `session` or `application`.
    pub platform: &'static str,
    pub namespace: &'a str,
    pub dir: &'a Path,
    pub api_url: &'a str,
    /// With `AWS_ENDPOINT_URL`.
    pub environment: BTreeMap<String, String>,
}

pub struct Predecessor {
    pub life: Arc<Life>,
    _proxies: [Proxy; 2],
}

pub struct Life {
    platform: &'static str,
    story: String,
    api_url: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    process: Option<Controller>,
    end: Option<Point>,
    /// The last that it stored.
    status: Value,
    /// Since `end` was set.
    stages: Vec<String>,
    has_missed_its_end: bool,
}

impl Predecessor {
    /// `story` tells its saved statuses from those of other tests.
    pub fn start(place: Place, story: &str) -> Self {
        let Place { platform, namespace, dir, api_url, mut environment } = place;
        let (story, api_url) = (story.to_lowercase(), api_url.to_owned());
        let life = Arc::new(Life { platform, story, api_url, state: Mutex::default() });
        let proxy = |upstream: &str| {
            let life = life.clone();
            Proxy::start(upstream, move |request| life.pass(request))
        };
        let (kubernetes, store) = (proxy(&life.api_url), proxy(&environment["AWS_ENDPOINT_URL"]));
        environment.insert("KUBECONFIG".into(), kubeconfig(dir, namespace, &kubernetes));
        environment.insert("AWS_ENDPOINT_URL".into(), store.url.clone());
        let process = Controller::start_released(namespace, &dir.join("controller.log"), |it| {
            it.envs(&environment);
        });
        life.state.lock().unwrap().process = Some(process);
        Self { life, _proxies: [kubernetes, store] }
    }

    /// Lets it work on the attempt that `begin` asks for, and kills it at the point.
    #[track_caller]
    pub fn die_at(self, point: Point, begin: impl FnOnce()) {
        let state = || self.life.state.lock().unwrap();
        state().end = Some(point);
        begin();
        let miss = eventually(&format!("{point:?}"), || {
            let state = state();
            let miss = || format!("only {:?}, and then {:#}", state.stages, state.status);
            (state.process.is_none() || state.has_missed_its_end)
                .then(|| state.has_missed_its_end.then(miss))
        });
        assert!(miss.is_none(), "it never came to {point:?}: {}", miss.unwrap());
    }
}

impl Drop for Predecessor {
    fn drop(&mut self) {
        self.life.kill();
    }
}

impl Life {
    pub fn kill(&self) {
        self.state.lock().unwrap().process.take();
    }

    pub fn is_over(&self) -> bool {
        self.state.lock().unwrap().process.is_none()
    }

    /// Whether a request to Flink that comes now is the one during which it is to die.
    pub fn ends_during_this_stage(&self) -> bool {
        let state = self.state.lock().unwrap();
        matches!(state.end, Some(Point::During(end)) if end == stage(&state.status))
            && state.process.is_some()
    }

    /// Holds a read up, if the point cannot be reached otherwise.
    pub fn delay(&self, request: &Request) {
        let state = self.state.lock().unwrap();
        let is_slow = state.end.is_some_and(Point::needs_slow_reads)
            && state.process.is_some()
            && ["Stopping", "Verifying", "RollingBack"]
                .iter()
                .any(|it| state.status["phase"] == *it);
        drop(state);
        if is_slow && request.method == "GET" {
            std::thread::sleep(SLOW_READ);
        }
    }

    fn pass(&self, request: &Request) -> Vec<u8> {
        if !request.is("PUT", "/status") {
            self.delay(request);
            return request.forward();
        }
        let status = serde_json::from_str::<Value>(&request.body()).unwrap()["status"].take();
        let mut state = self.state.lock().unwrap();
        let (last, next) = (stage(&state.status), stage(&status));
        if matches!(state.end, Some(Point::Leaving(end)) if end == last && end != next) {
            state.process.take();
        }
        if state.process.is_none() {
            return Vec::new();
        }
        let reply = request.forward();
        if !reply.starts_with(b"HTTP/1.1 200") {
            return reply;
        }
        self.save(request, &next);
        if let Some(end) = state.end {
            if matches!(end, Point::Entering(end) if end == next) {
                state.process.take();
            }
            let has_ended = state.status["attempt"].is_object() && status["attempt"].is_null();
            state.has_missed_its_end |= has_ended;
            state.stages.push(next);
            state.stages.dedup();
        }
        state.status = status;
        reply
    }

    fn save(&self, write: &Request, stage: &str) {
        let Some(dir) = std::env::var_os("SAVEGATE_E2E_STATUSES").map(PathBuf::from) else {
            return;
        };
        let path = write.path.rsplit_once("/status").unwrap().0;
        let resource = http::get(&format!("{}{path}", self.api_url));
        // A story may begin with an attempt of another purpose.
        let purpose = resource["status"]["attempt"]["purpose"].as_str().unwrap_or("Upgrade");
        let mut name = vec![self.platform.to_owned(), stage.to_owned(), self.story.clone()];
        name.extend((purpose != "Upgrade").then(|| purpose.to_lowercase()));
        name.dedup();
        std::fs::create_dir_all(&dir).unwrap();
        let file = tempfile::NamedTempFile::new_in(&dir).unwrap();
        serde_json::to_writer_pretty(&file, &resource).unwrap();
        file.persist(dir.join(name.join("-") + ".json")).unwrap();
    }
}
