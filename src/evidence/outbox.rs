//! Sends events to a lineage server in the background. They wait in the bucket until it has them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;
use url::Url;

use super::{Archive, Record, lineage};
use crate::mask::Mask;
use crate::storage::Error;

const DEADLINE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct LineageServer {
    pub http: reqwest::Client,
    pub url: Url,
    pub api_key: Option<String>,
    pub namespace: Option<String>,
}

pub struct Outbox {
    server: LineageServer,
    /// The archives that may hold events, by their directory.
    due: Mutex<BTreeMap<String, Archive>>,
    wake: Notify,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Outbox {
    pub fn new(server: LineageServer) -> Self {
        Self { server, due: Mutex::default(), wake: Notify::new() }
    }

    pub async fn add(&self, archive: &Archive, record: &Record, mask: &Mask) -> Result<(), Error> {
        let events = lineage::events(record, self.server.namespace.as_deref());
        let events = json!(mask.over(&events));
        let file = archive.directory.join(&format!("outbox/{}.events", record.id));
        archive.storage.write_file(&file, events.to_string().into_bytes()).await?;
        self.look_into(archive);
        Ok(())
    }

    /// For what an earlier process may have left there.
    pub fn look_into(&self, archive: &Archive) {
        self.due().insert(archive.directory.to_string(), archive.clone());
        self.wake.notify_one();
    }

    /// Never ends.
    pub async fn deliver(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            self.wake.notified().await;
            let (due, mut failed) = (std::mem::take(&mut *self.due()), None);
            for archive in due.into_values() {
                if let Err(error) = self.empty(&archive).await {
                    self.look_into(&archive);
                    failed = Some((archive.directory, error));
                }
            }
            pause = match failed {
                None => FIRST_PAUSE,
                Some((records, error)) => {
                    tracing::warn!(%records, %error, "lineage events wait for another try");
                    tokio::time::sleep(pause).await;
                    LONGEST_PAUSE.min(pause * 2)
                }
            };
        }
    }

    async fn empty(&self, archive: &Archive) -> Result<(), Failure> {
        let (storage, outbox) = (&archive.storage, archive.directory.join("outbox"));
        let mut files = storage.list(&outbox, |name| name.ends_with(".events")).await?;
        files.sort_by_key(|file| file.modified);
        for file in files {
            let json = storage.read_file(&file.location).await?.unwrap_or_default();
            for event in serde_json::from_slice::<Vec<Value>>(&json).unwrap_or_default() {
                self.send(&event).await?;
            }
            storage.delete_file(&file.location).await?;
        }
        Ok(())
    }

    async fn send(&self, event: &Value) -> Result<(), Failure> {
        let LineageServer { http, url, api_key, .. } = &self.server;
        let mut request = http.post(url.clone()).json(event).timeout(DEADLINE);
        if let Some(key) = api_key {
            request = request.bearer_auth(key);
        }
        match request.send().await.map_err(reqwest::Error::without_url)?.status().as_u16() {
            200..300 => {}
            // It would be turned down for ever, and hold up those behind it.
            status @ (400 | 413 | 422) => {
                tracing::warn!(status, job = %event["job"]["name"], "a lineage event was rejected")
            }
            status => return Err(format!("the lineage server answered HTTP {status}").into()),
        }
        Ok(())
    }

    fn due(&self) -> MutexGuard<'_, BTreeMap<String, Archive>> {
        self.due.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
