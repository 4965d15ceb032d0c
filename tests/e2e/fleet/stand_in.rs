//! As much of a session cluster as a clean upgrade asks for, at no cost for each job.
//!
//! A path may start with `/cluster-N`, so that one port serves many clusters.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::http::json_reply;
use crate::harness::proxy::Request;

/// What only real Flink can make.
#[derive(Default)]
pub struct Recording {
    /// The reply that holds the probe's report.
    pub plan: Value,
    /// Of a vertex in that report's graph.
    pub vertex_id: Value,
    /// A savepoint with all its state inline.
    pub metadata: Vec<u8>,
}

#[derive(Default)]
pub struct StandIn {
    recording: Recording,
    clusters: Mutex<BTreeMap<String, Cluster>>,
    ids: AtomicUsize,
    pub stops: AtomicUsize,
    /// While this is set, no stop completes.
    pub holds_stops: AtomicBool,
}

#[derive(Default)]
struct Cluster {
    jobs: BTreeMap<String, Job>,
    /// The name of each upload, by its ID.
    jars: BTreeMap<String, String>,
}

#[derive(Default)]
struct Job {
    name: String,
    finished: bool,
    restored: Option<String>,
    checkpointed: bool,
    /// How often its checkpoints were asked for, as each look at a job does.
    looks: usize,
    savepoints: BTreeMap<String, Savepoint>,
}

struct Savepoint {
    location: String,
    stops_the_job: bool,
}

type Answer = (u16, Value);

impl StandIn {
    pub fn new(recording: Recording) -> Self {
        Self { recording, ..Self::default() }
    }

    pub fn add_job(&self, cluster: &str, name: &str) {
        let mut clusters = self.clusters.lock().unwrap();
        let job = Job { name: name.to_owned(), ..Job::default() };
        clusters.entry(cluster.to_owned()).or_default().jobs.insert(self.new_id(), job);
    }

    pub fn forget_looks(&self) {
        let mut clusters = self.clusters.lock().unwrap();
        clusters.values_mut().flat_map(|it| it.jobs.values_mut()).for_each(|job| job.looks = 0);
    }

    pub fn jobs_with_looks(&self, least: usize) -> usize {
        let clusters = self.clusters.lock().unwrap();
        clusters.values().flat_map(|it| it.jobs.values()).filter(|job| job.looks >= least).count()
    }

    fn new_id(&self) -> String {
        format!("{:032x}", self.ids.fetch_add(1, SeqCst))
    }

    pub fn answer(&self, request: &Request) -> Vec<u8> {
        let mut path: Vec<_> = request.path.split('/').skip(1).collect();
        let cluster = if path[0].starts_with("cluster-") { path.remove(0) } else { "" };
        let mut clusters = self.clusters.lock().unwrap();
        let (status, body) = self.route(clusters.get_mut(cluster).unwrap(), request, &path);
        json_reply(status, &body)
    }

    fn route(&self, cluster: &mut Cluster, request: &Request, path: &[&str]) -> Answer {
        let body = match (&*request.method, path) {
            ("GET", ["config"]) => json!({"flink-version": "2.3.0", "refresh-interval": 3000}),
            ("GET", ["jobmanager", "config"]) => json!([{"key": "rest.port", "value": "8081"}]),
            ("GET", ["overview"]) => {
                json!({"taskmanagers": 1, "slots-total": 64, "slots-available": 32})
            }
            ("GET", ["jobs", "overview"]) => {
                json!({"jobs": Vec::from_iter(cluster.jobs.iter().map(|(id, job)| job.summary(id)))})
            }
            (_, ["jobs", id, rest @ ..]) => {
                let job = cluster.jobs.get_mut(*id);
                return job.map_or(no_such_job(id), |job| self.route_job(job, request, rest));
            }
            ("GET", ["jars"]) => {
                let files = cluster.jars.iter().map(|(id, name)| json!({"id": id, "name": name}));
                json!({"files": Vec::from_iter(files)})
            }
            ("POST", ["jars", "upload"]) => {
                let form = request.body();
                let name = form.split("filename=\"").nth(1).unwrap().split('"').next().unwrap();
                let id = format!("{}_{name}", self.new_id());
                cluster.jars.insert(id.clone(), name.to_owned());
                json!({"filename": format!("/uploads/{id}")})
            }
            ("DELETE", ["jars", id]) if cluster.jars.remove(*id).is_some() => json!({}),
            ("POST", ["jars", id, "plan"]) if cluster.jars.contains_key(*id) => {
                self.recording.plan.clone()
            }
            ("POST", ["jars", id, "run"]) if cluster.jars.contains_key(*id) => {
                return cluster.run(&serde_json::from_str(&request.body()).unwrap());
            }
            _ => return error(400, "the stand-in does not know this request"),
        };
        (200, body)
    }

    fn route_job(&self, job: &mut Job, request: &Request, path: &[&str]) -> Answer {
        let body = match (&*request.method, path) {
            ("GET", ["status"]) => json!({"status": job.state()}),
            ("GET", []) => {
                json!({"vertices": [{"id": self.recording.vertex_id, "name": "Count", "parallelism": 1}]})
            }
            ("GET", ["config"]) => json!({"execution-config": {"restart-strategy": "fixed"}}),
            // As Flink answers until it has fetched them from its TaskManagers.
            ("GET", ["vertices", _, "watermarks"] | ["vertices", _, "subtasks", "metrics"]) => {
                json!([])
            }
            ("GET", ["exceptions"]) => json!({"exceptionHistory": {"entries": []}}),
            ("GET", ["checkpoints", "config"]) => {
                json!({"interval": 3_600_000, "state_backend": "HashMapStateBackend"})
            }
            ("GET", ["checkpoints"]) => {
                job.looks += 1;
                job.statistics()
            }
            ("GET", ["checkpoints", _]) if job.checkpointed => {
                json!({"status": {"id": "COMPLETED"}, "operation": {"checkpointId": 2}})
            }
            ("GET", ["savepoints", trigger]) => match job.savepoints.get(*trigger) {
                None => return error(404, "There is no such savepoint operation."),
                Some(savepoint) if savepoint.stops_the_job && self.holds_stops.load(SeqCst) => {
                    json!({"status": {"id": "IN_PROGRESS"}})
                }
                Some(Savepoint { location, stops_the_job }) => {
                    job.finished |= stops_the_job;
                    json!({"status": {"id": "COMPLETED"}, "operation": {"location": location}})
                }
            },
            ("POST", [action @ ("savepoints" | "stop" | "checkpoints")]) => {
                return self.trigger(job, action, &serde_json::from_str(&request.body()).unwrap());
            }
            _ => return error(400, "the stand-in does not know this request"),
        };
        (200, body)
    }

    fn trigger(&self, job: &mut Job, action: &str, request: &Value) -> Answer {
        let trigger = request["triggerId"].as_str().unwrap();
        match request["targetDirectory"].as_str().or(request["target-directory"].as_str()) {
            None => job.checkpointed = true,
            Some(_) if job.savepoints.contains_key(trigger) => {}
            Some(directory) => {
                let path = Path::new(directory.trim_start_matches("file://")).join("savepoint-1");
                fs::create_dir_all(&path).unwrap();
                fs::write(path.join("_metadata"), &self.recording.metadata).unwrap();
                let (location, stops_the_job) =
                    (format!("file:{}", path.display()), action == "stop");
                self.stops.fetch_add(stops_the_job.into(), SeqCst);
                job.savepoints.insert(trigger.to_owned(), Savepoint { location, stops_the_job });
            }
        }
        (202, json!({"request-id": trigger}))
    }
}

impl Cluster {
    fn run(&mut self, request: &Value) -> Answer {
        let id = request["jobId"].as_str().unwrap();
        if self.jobs.contains_key(id) {
            return error(400, "Job has already been submitted.");
        }
        let args = request["programArgsList"].as_array().unwrap();
        let name = &args[args.iter().rposition(|arg| arg == "--name").unwrap() + 1];
        let job = Job {
            name: name.as_str().unwrap().to_owned(),
            restored: request["savepointPath"].as_str().map(str::to_owned),
            ..Job::default()
        };
        self.jobs.insert(id.to_owned(), job);
        (200, json!({"jobid": id}))
    }
}

impl Job {
    fn state(&self) -> &'static str {
        if self.finished { "FINISHED" } else { "RUNNING" }
    }

    fn summary(&self, id: &str) -> Value {
        let (running, finished) = if self.finished { (0, 2) } else { (2, 0) };
        let tasks = json!({"total": 2, "running": running, "finished": finished});
        json!({"jid": id, "name": self.name, "state": self.state(), "tasks": tasks})
    }

    fn statistics(&self) -> Value {
        let restored = self.restored.as_ref().map(|path| json!({"id": 1, "external_path": path}));
        let completed = self.checkpointed.then(|| json!({"id": 2, "external_path": "file:/chk-2"}));
        json!({
            "counts": {"restored": u8::from(restored.is_some())},
            "latest": {"restored": restored, "completed": completed},
        })
    }
}

fn no_such_job(id: &str) -> Answer {
    error(500, &format!("org.apache.flink.runtime.messages.FlinkJobNotFoundException: {id}"))
}

fn error(status: u16, message: &str) -> Answer {
    (status, json!({"errors": [message]}))
}
