//! Tells of a stored change, in the log and as a Kubernetes event.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::Semaphore;

use crate::api::shorten;
use crate::api::{Phase, RecoveryKind, Status, Watch};
use crate::platform::secrets;
use crate::upgrade::{self, Code};

const DEADLINE: Duration = Duration::from_secs(10);
/// The API server rejects a longer note.
const LONGEST_NOTE: usize = 1024;
/// Each needs a connection of its own.
const MOST_AT_ONCE: usize = 8;

pub struct Events {
    client: kube::Client,
    /// It keeps each event for minutes, to count its repeats.
    merging: Recorder,
    turns: Arc<Semaphore>,
}

impl Events {
    pub fn new(client: kube::Client) -> Self {
        Self { merging: recorder(&client), client, turns: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    /// Publishes in the background, because the job may be down. The statuses are masked already.
    pub fn publish(&self, reference: ObjectReference, before: &Status, after: &Status) {
        let events = [event(before, after), recovery(before, after), trouble(before, after)];
        for event in events.into_iter().flatten() {
            self.publish_one(reference.clone(), event, after);
        }
    }

    pub fn not_understood(&self, reference: &ObjectReference, why: &str) {
        let event = warning(
            Code::StatusNotUnderstood.as_ref().to_owned(),
            "Read",
            &secrets::all().text(why),
        );
        self.publish_one(reference.clone(), event, &Status::default());
    }

    fn publish_one(&self, reference: ObjectReference, event: Event, after: &Status) {
        tracing::info!(phase = ?after.phase, reason = event.reason, job = after.job_id, "{}", event.note.as_deref().unwrap_or_default());
        // A whole fleet can queue and succeed at once, and neither repeats.
        let may_repeat = event.type_ == EventType::Warning && after.queued_at.is_none();
        let merging = may_repeat.then(|| self.merging.clone());
        let (client, turns) = (self.client.clone(), self.turns.clone());
        tokio::spawn(async move {
            let _turn = turns.acquire().await;
            let recorder = merging.unwrap_or_else(|| recorder(&client));
            let published =
                tokio::time::timeout(DEADLINE, Box::pin(recorder.publish(&event, &reference)));
            if !matches!(published.await, Ok(Ok(()))) {
                tracing::warn!(
                    reason = event.reason,
                    "an event was not published for {}/{}",
                    reference.namespace.as_deref().unwrap_or_default(),
                    reference.name.as_deref().unwrap_or_default()
                );
            }
        });
    }
}

fn recorder(client: &kube::Client) -> Recorder {
    let instance = std::env::var("HOSTNAME").ok();
    Recorder::new(client.clone(), Reporter { controller: "savegate".into(), instance })
}

fn recovery(before: &Status, after: &Status) -> Option<Event> {
    let recovery =
        after.last_recovery.as_ref().filter(|_| after.recoveries != before.recoveries)?;
    let misses = after.last_record.iter().flat_map(|record| record.freshness.misses());
    let note: Vec<_> = [upgrade::tell(recovery)].into_iter().chain(misses).collect();
    let is_well = recovery.kind == RecoveryKind::Recovered && note.len() == 1;
    Some(Event {
        type_: if is_well { EventType::Normal } else { EventType::Warning },
        reason: format!("{:?}", recovery.kind),
        note: Some(shorten(&note.join(" "), LONGEST_NOTE)),
        action: format!("Recovery {}", after.recoveries),
        secondary: None,
    })
}

fn trouble(before: &Status, after: &Status) -> Option<Event> {
    let watch = after
        .watch
        .clone()
        .filter(|now| before.watch.iter().all(|it| it.trouble != now.trouble))?;
    let (reason, action) = (format!("{:?}", watch.trouble?), format!("Watch {}", watch.job_id));
    Some(warning(reason, &action, &upgrade::health(&Watch { alarm: None, ..watch })))
}

fn warning(reason: String, action: &str, note: &str) -> Event {
    let (action, note) = (action.to_owned(), Some(shorten(note, LONGEST_NOTE)));
    Event { type_: EventType::Warning, reason, note, action, secondary: None }
}

fn event(before: &Status, after: &Status) -> Option<Event> {
    let headline = |status: &Status| {
        let (phase, ready) = (status.phase?, status.conditions.first()?);
        // The job's health has events of its own.
        let ending = status.history.last().filter(|_| phase.shows_health());
        let reason = ending.map_or(&ready.reason, |ending| &ending.reason).clone();
        Some((status.attempts, phase, reason))
    };
    let (attempt, phase, reason) =
        headline(after).filter(|now| headline(before).as_ref() != Some(now))?;
    let uneventful = reason == format!("{phase:?}") && phase != Phase::RollingBack;
    Some(Event {
        type_: if uneventful && !phase.is_failure() {
            EventType::Normal
        } else {
            EventType::Warning
        },
        reason,
        note: after.conditions.first().map(|ready| shorten(&ready.message, LONGEST_NOTE)),
        // Events that agree in reason and action are merged, and only the first note is kept.
        action: format!("{phase:?} (attempt {attempt})"),
        secondary: None,
    })
}
