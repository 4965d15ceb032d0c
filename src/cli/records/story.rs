//! A record in plain words. The terminal and the page show the same story.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::api::{Period, Recovery, Version};
use crate::cli::output::{printable, size, table};
use crate::cli::status::finding_lines;
use crate::evidence::{AttemptFacts, OperatorFacts, Record, SnapshotFacts};
use crate::flink::JobFacts;
use crate::platform::secrets;

/// The record has them all, and `-o json` shows it.
const MOST_ROWS: usize = 50;

pub struct Story {
    pub title: String,
    pub outcome: String,
    pub paragraphs: Vec<String>,
    pub timeline: Vec<(Timestamp, String)>,
    pub tables: Vec<Table>,
    /// Each with a heading. Their lines are shown as they are.
    pub listings: Vec<(&'static str, Vec<String>)>,
}

pub struct Table {
    pub title: &'static str,
    pub header: [&'static str; 3],
    pub rows: Vec<[String; 3]>,
}

pub fn clock(time: Timestamp) -> String {
    time.strftime("%F %T%.3f").to_string()
}

impl Story {
    pub fn of(record: &Record) -> Self {
        let what = record
            .attempt
            .as_ref()
            .map_or("a recovery".into(), |it| format!("attempt {}", it.number));
        let mut paragraphs = vec![record.message.clone()];
        paragraphs.extend(record.attempt.iter().flat_map(attempt));
        paragraphs.extend(record.recovery.as_ref().map(recovery));
        paragraphs.extend(record.snapshot.as_ref().map(|it| snapshot(record, it)));
        paragraphs.extend(data(record));
        paragraphs.extend(freshness(record));
        paragraphs
            .extend(record.owner.as_ref().map(|owner| format!("The job's owner is {owner}.")));
        let findings = record.attempt.iter().flat_map(|it| &it.findings).flat_map(finding_lines);
        let trace = record.failures.iter().take(1).flat_map(|it| it.stack_trace.lines());
        let causes = trace.filter(|line| !line.starts_with('\t')).map(str::to_owned);
        let mut listings = vec![
            ("Findings", findings.collect::<Vec<_>>()),
            ("The last exception", causes.collect()),
            ("Logs beside the record", record.logs.clone()),
            ("Not known", record.gaps.clone()),
        ];
        listings.retain(|(_, lines)| !lines.is_empty());
        let mut tables = vec![states(record), positions(record), commits(record), settings(record)];
        tables.retain(|table| !table.rows.is_empty());
        for table in tables.iter_mut().filter(|table| table.rows.len() > MOST_ROWS) {
            let more = table.rows.split_off(MOST_ROWS).len();
            table.rows.push([
                format!("and {more} more in the record"),
                String::new(),
                String::new(),
            ]);
        }
        Self {
            title: format!("{}/{}, {what}", record.resource.namespace, record.resource.name),
            outcome: record.outcome.clone(),
            timeline: timeline(record),
            paragraphs,
            tables,
            listings,
        }
    }

    pub fn text(&self) -> String {
        let lines =
            |lines: &[String]| lines.iter().map(|it| printable(it) + "\n").collect::<String>();
        let mut parts =
            vec![lines(&[format!("{}: {}", self.title, self.outcome)]), lines(&self.paragraphs)];
        let moments = self.timeline.iter().zip(self.offsets());
        let moments =
            moments.map(|((at, event), offset)| [clock(*at), format!("+{offset}"), event.clone()]);
        parts.push(table(["TIME (UTC)", "AFTER", "WHAT HAPPENED"], moments));
        for Table { title, header, rows } in &self.tables {
            parts.push(format!("{title}\n{}", table(*header, rows.iter().cloned())));
        }
        parts.extend(self.listings.iter().map(|(title, all)| format!("{title}\n{}", lines(all))));
        parts.join("\n")
    }

    /// Of each moment from the first.
    pub fn offsets(&self) -> Vec<Period> {
        let first = self.timeline.first().map(|(at, _)| *at).unwrap_or_default();
        self.timeline.iter().map(|(at, _)| Period::between(first, *at)).collect()
    }
}

fn version(version: Option<&Version>) -> String {
    match version {
        None => "the version that ran".to_owned(),
        Some(it) if *it == Version::default() => "the workload's original version".to_owned(),
        Some(it) => {
            let name = it.image.as_deref().or(it.jar.as_deref()).unwrap_or("the same code");
            let digest = it.sha256.as_ref().map(|digest| format!(" (sha256 {digest:.12})"));
            let shown = json!(secrets::all().over(it));
            let args = shown.get("args").map(|args| format!(" with {args}"));
            format!("{name}{}{}", digest.unwrap_or_default(), args.unwrap_or_default())
        }
    }
}

fn attempt(it: &AttemptFacts) -> Vec<String> {
    let mut said = vec![format!(
        "It set out from {} to {}.",
        version(it.from.as_ref()),
        version(it.to.as_ref())
    )];
    if let (Some(old), Some(new)) = (&it.previous_job_id, &it.job_id)
        && old != new
    {
        said.push(format!("Job {new} took the place of job {old}."));
    }
    let expected =
        it.expected_downtime.map(|it| format!(", and {it} was expected")).unwrap_or_default();
    said.extend(it.downtime.map(|downtime| format!("The job was down for {downtime}{expected}.")));
    said.extend(it.cutover.map(|_| "Its state was handed over through a checkpoint.".to_owned()));
    said.extend(it.approvers.iter().map(|approver| format!("{approver} approved the plan.")));
    said.extend(
        it.move_state
            .iter()
            .map(|entry| format!("State was to move, {{{entry}}}: {}.", entry.reason)),
    );
    said.extend(it.waivers.iter().map(|waiver| {
        let state =
            waiver.state.as_ref().map_or("all state".into(), |name| format!("state {name}"));
        format!("There was consent to lose {state} of {}: {}.", waiver.operator, waiver.reason)
    }));
    said
}

fn recovery(it: &Recovery) -> String {
    let (Some(class), Some(time)) = (&it.failure_class, it.recovery_time) else {
        return "Flink lists no failure, so its JobManager or a person started it anew.".to_owned();
    };
    format!("It failed with {class}, and ran again {time} later. Restarts: {}.", it.restarts)
}

fn snapshot(record: &Record, it: &SnapshotFacts) -> String {
    let verb = if record.recovery.is_some() || record.has_started_a_job() {
        "restored"
    } else {
        "checked"
    };
    let id = it.reference.checkpoint_id.map(|id| format!(", checkpoint {id}")).unwrap_or_default();
    let format = it.format.map(|format| format!(" ({format:?})")).unwrap_or_default();
    format!("The snapshot that was {verb} is {}{id}{format}.", it.reference.path)
}

fn data(record: &Record) -> Vec<String> {
    let mut said = Vec::from_iter(record.offsets_carried_on.map(|carried_on| match carried_on {
        true => "Every source carried on from its saved position.".to_owned(),
        false => "A source is behind its saved position, so it reads records again.".to_owned(),
    }));
    let ranges = record.replayed.iter().map(|it| Some(it.until?.saturating_sub(it.from).max(0)));
    if let Some(Some(total)) = ranges.reduce(|sum, it| Some(sum?.saturating_add(it?))) {
        said.push(format!("At most {total} records were read a second time."));
    }
    said.extend(record.tables.iter().map(|it| match &it.snapshot_id {
        Some(id) => format!("Table {} had all output up to then in its snapshot {id}.", it.table),
        None => format!("Table {} has no commit from before then.", it.table),
    }));
    let unknown = record.snapshot.iter().flat_map(|it| &it.connectors.unknown_connectors);
    said.extend(unknown.map(|id| format!("The connector in operator {id} is unknown.")));
    said
}

fn freshness(record: &Record) -> Vec<String> {
    let it = &record.freshness;
    let normal =
        it.normal_delay.map(|it| format!("In normal running, committed output is up to {it} old."));
    let recovery = it.recovery_delay.map(|it| format!("Here it stood still for {it}."));
    let verdicts = match (it.misses(), it.objective) {
        (misses, Some(goal))
            if misses.is_empty() && it.normal_met.or(it.recovery_met).is_some() =>
        {
            vec![format!("That is within the freshness objective of {goal}.")]
        }
        (misses, _) => misses,
    };
    let said: Vec<_> = normal.into_iter().chain(recovery).chain(verdicts).collect();
    Vec::from_iter((!said.is_empty()).then(|| said.join(" ")))
}

fn timeline(record: &Record) -> Vec<(Timestamp, String)> {
    let phases = record.attempt.iter().flat_map(|attempt| &attempt.phases);
    let mut moments: Vec<_> =
        phases.map(|start| (start.at.0, format!("{:?}", start.phase))).collect();
    for it in record.snapshot.iter().chain(&record.next_snapshot).map(|it| &it.reference) {
        let taken = it.taken_at.as_ref().zip(it.checkpoint_id);
        moments.extend(taken.map(|(at, id)| (at.0, format!("Snapshot {id} is taken"))));
    }
    let own = record.failures.iter().filter(|failure| failure.at.0 >= record.started_at.0);
    moments.extend(own.map(|failure| (failure.at.0, format!("Failure: {}", failure.class))));
    moments.extend(record.recovery.as_ref().map(|it| (it.running_at.0, "Running again".into())));
    moments.sort_by_key(|(at, _)| *at);
    moments
}

/// Older savepoints name no operators, but the new version may.
fn label(record: &Record, id: &str) -> String {
    let saved = record.snapshot.iter().flat_map(|snapshot| &snapshot.operators);
    let all = record.attempt.iter().flat_map(|attempt| &attempt.new_operators).chain(saved);
    let mut namesakes = all.filter(|operator| operator.id == id);
    namesakes.find_map(|it| it.uid.clone().or(it.name.clone())).unwrap_or(id.to_owned())
}

fn states(record: &Record) -> Table {
    let before = record.snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.operators);
    let declared = record.attempt.as_ref().map_or(&[][..], |attempt| &attempt.new_operators);
    let (after, heading) = match &record.next_snapshot {
        Some(next) => (&next.operators[..], "AFTER"),
        None => (declared, "THE NEW VERSION DECLARES"),
    };
    let cell = |all: &[OperatorFacts], id: &str| {
        let Some(it) = all.iter().find(|it| it.id == id) else {
            return if all.is_empty() { "not known" } else { "no such operator" }.to_owned();
        };
        let bytes = it.state_bytes.filter(|bytes| *bytes > 0).map(|it| format!(" ({})", size(it)));
        let names = if it.states.is_empty() { "-".to_owned() } else { it.states.join(", ") };
        names + &bytes.unwrap_or_default()
    };
    let stateful = before.iter().chain(after).filter(|operator| !operator.states.is_empty());
    let mut rows: Vec<_> = stateful
        .map(|it| [label(record, &it.id), cell(before, &it.id), cell(after, &it.id)])
        .collect();
    rows.sort();
    rows.dedup();
    Table { title: "State", header: ["OPERATOR", "BEFORE", heading], rows }
}

fn positions(record: &Record) -> Table {
    let later = record.next_snapshot.iter().flat_map(|it| &it.connectors.source_positions);
    let later: HashMap<_, _> = later.map(|it| ((it.operator, it.item.split()), &it.item)).collect();
    let ends: HashMap<_, _> = record.replayed.iter().map(|it| (&it.split, it.until)).collect();
    let saved = record.snapshot.iter().flat_map(|it| &it.connectors.source_positions);
    let mut saved: Vec<_> = saved.collect();
    saved.sort_by_key(|held| (held.operator, held.item.partition()));
    let rows = saved.into_iter().map(|held| {
        let split = held.item.split();
        let replay =
            ends.get(&split).copied().flatten().map(|end| format!(", read again to {end} at most"));
        let next = later.get(&(held.operator, split.clone())).map(|it| it.progress().1.to_string());
        [
            format!("{}: {split}", label(record, &held.operator.to_string())),
            format!("{}{}", held.item.progress().1, replay.unwrap_or_default()),
            next.unwrap_or("-".to_owned()),
        ]
    });
    Table {
        title: "Sources",
        header: ["SPLIT", "NEXT TO READ", "AFTERWARDS"],
        rows: rows.collect(),
    }
}

fn commits(record: &Record) -> Table {
    let pending = record.snapshot.iter().flat_map(|it| &it.connectors.sink_commits).map(|held| {
        [label(record, &held.operator.to_string()), "commits".to_owned(), held.item.to_string()]
    });
    let sinks = record.connectors.iter().filter(|connector| !connector.is_source);
    let sinks = sinks.map(|it| [it.name.clone(), "guarantees".to_owned(), it.guarantee.clone()]);
    Table { title: "Sinks", header: ["OPERATOR", "", "WHAT"], rows: sinks.chain(pending).collect() }
}

fn settings(record: &Record) -> Table {
    let facts = |job: &JobFacts| {
        let watermark = job.watermarks.iter().map(|watermark| watermark.at.0).min();
        [
            ("Flink", Some(job.flink_version.clone())),
            ("State backend", job.state_backend.clone()),
            ("Checkpoint storage", job.checkpoint_storage.clone()),
            ("Checkpoint interval", job.checkpoint_interval.map(String::from)),
            ("Checkpoint mode", job.checkpoint_mode.clone()),
            ("Unaligned", job.unaligned_checkpoints.map(|it| it.to_string())),
            ("Checkpoint retention", job.checkpoint_retention.clone()),
            ("Restart strategy", job.restart_strategy.clone()),
            ("Lowest watermark", watermark.map(clock)),
            ("Late records dropped", job.late_records.map(|it| it.to_string())),
        ]
    };
    let [before, after] =
        [&record.before, &record.after].map(|job| facts(&job.clone().unwrap_or_default()));
    let cell = |value: Option<String>| value.filter(|it| !it.is_empty()).unwrap_or("-".to_owned());
    let rows = before
        .into_iter()
        .zip(after)
        .map(|((name, a), (_, b))| [name.to_owned(), cell(a), cell(b)]);
    let rows = rows.filter(|[_, before, after]| before != "-" || after != "-").collect();
    Table { title: "The job", header: ["SETTING", "BEFORE", "AFTER"], rows }
}
