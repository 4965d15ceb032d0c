//! Whether the systems around a job still fit a snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::connectors::topics;
use super::upgrade::operators;
use super::{Code, Description, Operator, OperatorRole, words};
use crate::api::{Finding, Move, Period, Severity};
use crate::savepoint::{Commit, Connectors, OperatorId, Position, Snapshot};

/// How many partitions a finding spells out. A job may have ten thousand.
const MOST_NAMED: usize = 5;
/// Between the store and the job.
const CLOCK_SKEW_MILLIS: i64 = 10_000;

pub type Partition = (String, i32);

#[derive(Clone, Debug, Default)]
pub struct BrokerView {
    /// The offsets that each partition holds. `None` if it does not exist.
    pub offsets: BTreeMap<Partition, Option<Range<i64>>>,
    /// `None` for an ID that the cluster has forgotten.
    pub transactions: BTreeMap<String, Option<Transaction>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Transaction {
    pub aborted: bool,
    pub producer_id: i64,
    pub epoch: i16,
    /// In milliseconds, by the broker's clock. Negative if it does not tell.
    pub began_at: i64,
}

#[derive(Clone, Debug)]
pub struct TableView {
    pub name: String,
    pub location: String,
    /// Flink's commits on the branch, the newest first.
    pub commits: Vec<TableCommit>,
}

#[derive(Clone, Debug)]
pub struct TableCommit {
    pub snapshot_id: i64,
    pub millis: i64,
    pub job_id: String,
    pub operator_id: Option<String>,
    pub checkpoint_id: i64,
}

#[derive(Clone, Debug, Default)]
pub struct ExternalState {
    pub brokers: Vec<BrokerView>,
    pub tables: Vec<TableView>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The job runs on past this trial savepoint.
    BeforeStop { likely_downtime: Period, longest_downtime: Period },
    /// The job is down or failing, and not on our account.
    BeforeRestore,
    /// We have stopped it. To leave it down would bring no lost record back.
    AfterStop,
}

pub struct DataCase<'a> {
    pub snapshot: &'a Snapshot,
    pub connectors: &'a Connectors,
    /// When the snapshot was written.
    pub millis: Option<i64>,
    pub new: Option<&'a Description>,
    pub old: Option<&'a Description>,
    pub external_state: &'a ExternalState,
    /// The job that the attempt found, and the one that it starts.
    pub jobs: &'a [String],
    pub moment: Moment,
}

pub fn judge_data(case: &DataCase) -> Vec<Finding> {
    let mut findings = [offsets(case), transactions(case), dropped_topics(case)].concat();
    let is_past_help = |finding: &&mut Finding| match case.moment {
        Moment::BeforeStop { .. } => false,
        Moment::BeforeRestore => finding.is(Code::OffsetUnpinned),
        Moment::AfterStop => !finding.is(Code::TopicDropped),
    };
    findings.iter_mut().filter(is_past_help).for_each(|it| it.severity = Severity::Warning);
    [findings, transaction_timeouts(case), tables(case)].concat()
}

/// The first operator that would take the state under each ID.
fn claimants(job: &Description) -> HashMap<OperatorId, &Operator> {
    let mut claimants = HashMap::new();
    for operator in operators(job) {
        for id in operator.uid_hash.into_iter().chain([operator.id]) {
            claimants.entry(id).or_insert(operator);
        }
    }
    claimants
}

fn about(id: OperatorId, finding: Finding) -> Finding {
    Finding { operator_id: Some(id.to_string()), ..finding }
}

fn some_of(items: &[String]) -> String {
    let shown = items[..items.len().min(MOST_NAMED)].join(", ");
    match items.len().saturating_sub(MOST_NAMED) {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    Expired,
    /// The one offset that is gone may have been a transaction's marker.
    OneExpired,
    Recreated,
    /// The same in a topic that the new version does not list.
    Abandoned,
    Unpinned,
}

fn offsets(case: &DataCase) -> Vec<Finding> {
    let mut misfits: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let claimed = case.new.map(claimants);
    for held in &case.connectors.source_positions {
        let Position::Kafka { topic, partition, next_offset: next, .. } = &held.item else {
            continue;
        };
        if claimed.as_ref().is_some_and(|claimed| !claimed.contains_key(&held.operator)) {
            continue;
        }
        let key = (topic.clone(), *partition);
        let seen = case.external_state.brokers.iter().filter_map(|it| it.offsets.get(&key));
        let (misfit, detail) = match seen.max_by_key(|range| range.is_some()) {
            _ if *next == -1 => (Misfit::Unpinned, String::new()),
            Some(None) if *next > 0 => (Misfit::Recreated, format!(" (saved {next}, now missing)")),
            Some(Some(Range { end, .. })) if next > end => {
                (Misfit::Recreated, format!(" (saved {next}, ends at {end})"))
            }
            Some(Some(Range { start, .. })) if (0..*start).contains(next) => {
                let misfit = if start - next == 1 { Misfit::OneExpired } else { Misfit::Expired };
                (misfit, format!(" (saved {next}, starts at {start})"))
            }
            _ => continue,
        };
        let listed = claimed.as_ref().and_then(|it| topics(it.get(&held.operator)?));
        let is_abandoned =
            misfit == Misfit::Recreated && listed.is_some_and(|it| !it.contains(topic));
        let (name, misfit) =
            (held.item.split(), if is_abandoned { Misfit::Abandoned } else { misfit });
        misfits.entry((held.operator, misfit)).or_default().push(format!("{name}{detail}"));
    }
    let finding = |((id, misfit), partitions): (_, Vec<_>)| {
        let source = handle(id, claimed.as_ref().and_then(|it| it.get(&id).copied()));
        about(id, offset_finding(misfit, &source, &some_of(&partitions)))
    };
    misfits.into_iter().map(finding).collect()
}

fn offset_finding(misfit: Misfit, source: &str, partitions: &str) -> Finding {
    match misfit {
        Misfit::Expired => Finding::error(
            Code::OffsetsExpired,
            format!("Kafka has deleted records that the job has yet to read: {partitions}."),
        )
        .with_fix("Restore a newer snapshot, or let the job catch up."),
        Misfit::OneExpired => Finding::warning(
            Code::OffsetsExpired,
            format!("Kafka has deleted one unread record, or a transaction marker: {partitions}."),
        ),
        Misfit::Recreated | Misfit::Abandoned => Finding::error(
            Code::TopicRecreated,
            format!(
                "The saved offsets are past the end, as in a topic that was deleted or made \
                 anew: {partitions}."
            ),
        )
        .with_fix(match misfit {
            Misfit::Abandoned => {
                "Take that topic out of the source's state, as the finding TopicDropped says."
                    .to_owned()
            }
            _ => format!(
                "To have all topics of this source begin at its starting offsets, add {}. If the \
                 topic is on another cluster, list `topics` for each.",
                words::drop_state(source, None)
            ),
        }),
        Misfit::Unpinned => Finding::error(
            Code::OffsetUnpinned,
            format!(
                "The snapshot says \"latest\" in place of an offset, so what arrives while the \
                 job is down is skipped: {partitions}."
            ),
        )
        .with_fix(
            "Try again once each of them has had a record. From version 3.0.2, the Kafka \
             connector saves an offset for a new partition.",
        ),
    }
}

fn dropped_topics(case: &DataCase) -> Vec<Finding> {
    let sources = case.new.map(claimants).unwrap_or_default();
    let listed: HashMap<OperatorId, HashSet<&str>> = (sources.iter())
        .filter_map(|(id, source)| {
            Some((*id, topics(source)?.iter().map(String::as_str).collect()))
        })
        .collect();
    let (mut dropped, mut keeps_some) = (BTreeSet::new(), HashSet::new());
    for held in &case.connectors.source_positions {
        match listed.get(&held.operator).zip(held.item.partition()) {
            Some((listed, (topic, _))) if listed.contains(topic) => {
                keeps_some.insert(held.operator)
            }
            Some((_, (topic, _))) => dropped.insert((held.operator, topic)),
            None => false,
        };
    }
    let of_consumers: HashSet<_> = (case.connectors.source_positions.iter())
        .filter(|held| matches!(held.item, Position::Kafka { last_offset: Some(_), .. }))
        .map(|held| held.operator)
        .collect();
    let finding = |(id, topic)| {
        let message = format!(
            "The new version does not list topic {topic}, but the source's state does, and \
             Flink may go on reading it."
        );
        let source = sources[&id];
        let is_movable = !case.connectors.is_bounded(id) && !of_consumers.contains(&id);
        let operator = handle(id, Some(source));
        // A consumer group's offsets are no way out: a stop does not commit its own.
        let fix = match keeps_some.contains(&id) {
            true if is_movable && source.role == OperatorRole::Source => {
                let entry = Move { operator, ..Move::default() };
                format!("To go on with the other topics alone, add {}.", words::move_entry(entry))
            }
            true => "Keep the topic in this release.".to_owned(),
            false => {
                format!("To read only the new topics, add {}.", words::drop_state(&operator, None))
            }
        };
        about(id, Finding::error(Code::TopicDropped, message).with_fix(fix))
    };
    dropped.into_iter().map(finding).collect()
}

/// Those that a source with saved offsets lists and has none for. It reads them from their start.
pub fn unread_topics(job: &Description, connectors: &Connectors) -> BTreeSet<String> {
    let mut read: HashMap<OperatorId, HashSet<&str>> = HashMap::new();
    for held in &connectors.source_positions {
        if let Some((topic, _)) = held.item.partition() {
            read.entry(held.operator).or_default().insert(topic);
        }
    }
    let mut unread = BTreeSet::new();
    for (id, source) in claimants(job) {
        let Some((read, listed)) = read.get(&id).zip(topics(source)) else { continue };
        unread.extend(listed.iter().filter(|it| !read.contains(it.as_str())).cloned());
    }
    unread
}

/// How the manifest names the state under that ID.
fn handle(id: OperatorId, claimant: Option<&Operator>) -> String {
    let uid = claimant.and_then(|it| it.uid.clone()).filter(|uid| OperatorId::from_uid(uid) == id);
    uid.unwrap_or(id.to_string())
}

fn is_later(millis: i64, than: i64) -> bool {
    millis.saturating_sub(than) > CLOCK_SKEW_MILLIS
}

fn transactions(case: &DataCase) -> Vec<Finding> {
    let (mut aborted, mut forgotten) = (Vec::new(), Vec::new());
    for held in &case.connectors.sink_commits {
        let Commit::Kafka { transactional_id: id, producer_id, epoch, .. } = &held.item else {
            continue;
        };
        let seen = case.external_state.brokers.iter().filter_map(|it| it.transactions.get(id));
        match seen.max_by_key(|transaction| transaction.is_some()) {
            Some(None) => forgotten.push(id.clone()),
            // A sink that pools its IDs has committed this one, and used it again.
            Some(Some(now)) if case.millis.is_some_and(|saved| is_later(now.began_at, saved)) => {}
            // An abort raises the epoch by one. A later use of the ID raises it further.
            Some(Some(now)) if now.aborted && now.producer_id == *producer_id => {
                aborted.extend((now.epoch == epoch.wrapping_add(1)).then(|| id.clone()));
            }
            _ => {}
        }
    }
    let aborted = (!aborted.is_empty()).then(|| {
        let message = format!(
            "Kafka has aborted transactions that this snapshot has yet to commit, so their \
             records are lost: {}.",
            some_of(&aborted)
        );
        Finding::error(Code::TransactionAborted, message)
            .with_fix("Restore an earlier snapshot, which writes them again.")
    });
    let forgotten = (!forgotten.is_empty()).then(|| {
        let message = format!(
            "Kafka does not know these transactions, so the sink may fail to commit them again \
             and restart without end: {}.",
            some_of(&forgotten)
        );
        Finding::warning(Code::TransactionForgotten, message)
            .with_fix("If it does, name the sink and its committer in dropState.")
    });
    aborted.into_iter().chain(forgotten).collect()
}

fn transaction_timeouts(case: &DataCase) -> Vec<Finding> {
    let Moment::BeforeStop { likely_downtime, longest_downtime } = case.moment else {
        return Vec::new();
    };
    let running = case.old.or(case.new).into_iter().flat_map(operators);
    let sinks = running.filter_map(|it| it.connector.as_ref());
    let shortest = sinks.filter_map(|sink| sink.transaction_timeout_millis).min();
    let finding = |timeout: Period| {
        let (severity, downtime) = match () {
            () if timeout < likely_downtime => {
                (Severity::Error, format!("may well be down for {likely_downtime}"))
            }
            () if timeout < longest_downtime => {
                (Severity::Warning, format!("may be down for up to {longest_downtime}"))
            }
            () => return None,
        };
        let message = format!(
            "Kafka aborts the sink's transactions after {timeout}, and the job {downtime}. \
             What the stop fails to commit would be lost."
        );
        let fix = "Raise the sink's transaction.timeout.ms in the new version, and upgrade to it \
                   first.";
        Some(Finding::new(severity, Code::TransactionTimeout, message).with_fix(fix))
    };
    let mut findings = Vec::from_iter(shortest.map(Period::millis).and_then(finding));
    // The upgrade that raises the timeout has to be possible.
    let new = case.new.into_iter().flat_map(operators);
    let next = new.filter_map(|it| it.connector.as_ref()?.transaction_timeout_millis).min();
    if next.is_none_or(|next| Some(next) > shortest) {
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings
}

impl TableView {
    /// The commits that the operators of this snapshot made, in this job or another.
    pub fn commits_of<'a>(&'a self, ids: &'a [String]) -> impl Iterator<Item = &'a TableCommit> {
        self.commits.iter().filter(|it| it.operator_id.as_ref().is_none_or(|id| ids.contains(id)))
    }
}

fn tables(case: &DataCase) -> Vec<Finding> {
    let saved = case.snapshot.checkpoint_id;
    let ids: Vec<_> = case.snapshot.operators.iter().map(|it| it.id.to_string()).collect();
    let is_saved_job = |job: &str| {
        let mut commits = case.connectors.sink_commits.iter();
        commits.any(|held| matches!(&held.item, Commit::Iceberg { job_id, .. } if job_id == job))
    };
    let since_snapshot = |commit: &TableCommit| Some(commit.millis.saturating_sub(case.millis?));
    let is_ahead = |commit: &&TableCommit| {
        let is_own = is_saved_job(&commit.job_id);
        commit.checkpoint_id > saved
            && match case.moment {
                // The running job commits on. What it had committed before shows that it went back.
                Moment::BeforeStop { .. } => {
                    let is_earlier =
                        since_snapshot(commit).is_some_and(|it| it < -CLOCK_SKEW_MILLIS);
                    is_own && (is_earlier || commit.checkpoint_id == i64::MAX)
                }
                // The numbers of a job that once started afresh say nothing about this one's.
                Moment::BeforeRestore => is_own || since_snapshot(commit).is_none_or(|it| it > 0),
                Moment::AfterStop => is_own || case.jobs.contains(&commit.job_id),
            }
    };
    let judge = |table: &TableView| {
        let ahead = table.commits_of(&ids).find(is_ahead)?;
        let message = format!(
            "Table {} has commits up to checkpoint {} (snapshot {}), and this is checkpoint \
             {saved}. From it, the job would write rows twice or have its commits skipped.",
            table.name, ahead.checkpoint_id, ahead.snapshot_id
        );
        let fix = match table.commits_of(&ids).find(|commit| commit.checkpoint_id <= saved) {
            Some(fit) => format!(
                "Restore a newer snapshot, or roll the table back to snapshot {}.",
                fit.snapshot_id
            ),
            None => "Restore a newer snapshot.".to_owned(),
        };
        Some(Finding::error(Code::TableAhead, message).with_fix(fix))
    };
    case.external_state.tables.iter().filter_map(judge).collect()
}
