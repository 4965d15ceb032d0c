//! Writes a moved snapshot. The one that it is made of is only read.

use serde_json::{Value, json};

use super::{Depth, Error, ErrorKind, Loaded, Location, Storage};
use crate::gate::{Description, Moves, Rewritten, Task};
use crate::savepoint::Document;

/// A move that lacks only what the rewriter has yet to write.
pub struct Draft<'a> {
    moves: &'a Moves,
    source: &'a Loaded,
    target: Location,
    document: Document,
    tasks: Vec<Task>,
}

impl Draft<'_> {
    /// For the rewriter, which puts its files and an answer for each task into the directory.
    pub fn order(&self) -> Value {
        json!({"directory": self.target.to_string(), "tasks": self.tasks})
    }

    fn answer(&self, task: usize) -> Location {
        self.target.join(&format!("rewritten-{task}.json"))
    }
}

impl Storage {
    pub async fn draft_move<'a>(
        &self,
        source: &'a Loaded,
        (moves, new): (&'a Moves, &Description),
        target: Location,
    ) -> Result<Draft<'a>, Error> {
        self.access.check(&target)?;
        let (_, metadata) = self.find_metadata(&source.metadata_file).await?;
        let directory = source.directory.to_string();
        let document = Document::parse(&metadata.bytes, Some(&directory))
            .map_err(|error| unsound(format!("{} is damaged {error}", source.metadata_file)))?;
        let tasks = moves.tasks((&document, &source.snapshot, &directory), new).map_err(unsound)?;
        Ok(Draft { moves, source, target, document, tasks })
    }

    /// Whether some task has no answer.
    pub async fn awaits_rewriter(&self, draft: &Draft<'_>) -> Result<bool, Error> {
        Ok(self.answers(draft).await?.len() < draft.tasks.len())
    }

    /// Writes `_metadata`, which makes it a snapshot, and reads that back. Gives it, and the number
    /// of entries that were rewritten.
    pub async fn finish_move(
        &self,
        draft: Draft<'_>,
        depth: Depth,
    ) -> Result<(Loaded, u64), Error> {
        let answers = self.answers(&draft).await?;
        let Draft { moves, source, target, mut document, tasks } = draft;
        if answers.len() < tasks.len() {
            let message = format!(
                "The results of the job that rewrites the state are missing from {target}. Flink \
                 and Savegate must see the same files there."
            );
            return Err(unsound(message));
        }
        let rewritten = Vec::from_iter(tasks.into_iter().zip(answers));
        let mut entries = 0u64;
        for (task, answer) in &rewritten {
            entries = entries.saturating_add(task.count(answer).map_err(unsound)?);
        }
        moves.edit(&mut document, &source.connectors, &rewritten).map_err(unsound)?;
        self.write_file(&target.join("_metadata"), document.write()).await?;
        drop(document);
        Ok((self.read_snapshot(&target, depth).await?, entries))
    }

    /// Up to the first that is missing.
    async fn answers(&self, draft: &Draft<'_>) -> Result<Vec<Rewritten>, Error> {
        let mut answers = Vec::new();
        for file in (0..draft.tasks.len()).map(|task| draft.answer(task)) {
            // One that is cut off was being written when its rewriter died.
            let json = self.read_file(&file).await?.unwrap_or_default();
            let Ok(answer) = serde_json::from_slice(&json) else { break };
            answers.push(answer);
        }
        Ok(answers)
    }
}

fn unsound(message: String) -> Error {
    Error::new(ErrorKind::Unsound, message)
}
