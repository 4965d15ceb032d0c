//! A fault at every request that has an effect, and always the ending of a clean run.
//!
//! `SWEEP` chooses the cases: `all`, a slice such as `2/4`, `seed=7`, or parts of their names, with commas.
//!
//! A case has one fault, and runs on one of the two Flink versions. A status write that depends on
//! timing is skipped if three attempts in a row do not send it.

mod lane;
mod points;
mod standby;

use std::fmt;
use std::sync::Mutex;

use sha2::{Digest, Sha256};

use lane::{Ending, Lane};
use points::Point;

const FLINKS: [&str; 2] = ["1.20", "2.3"];
const STORIES: [Story; 5] =
    [Story::Upgrade, Story::Rollback, Story::Move, Story::TakeBack, Story::Cutover];
const FAULTS: [Fault; 3] = [Fault::KillBefore, Fault::KillAfter, Fault::DropReply];
/// A lane mostly waits for Flink.
const LANES_PER_FLINK: usize = 4;
const SEEDED_CASES: usize = 8;
/// For a request that not every attempt sends.
const TRIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    Upgrade,
    /// The new version crashes on its first record.
    Rollback,
    /// An upgrade that rewrites the counter's state.
    Move,
    /// A release with one more operator fails once it has committed, and retains no checkpoint.
    TakeBack,
    Cutover,
}

impl Story {
    fn last_phase(self) -> &'static str {
        match self {
            Self::Upgrade | Self::Move | Self::Cutover => "Succeeded",
            Self::Rollback | Self::TakeBack => "RolledBack",
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillBefore,
    /// The request arrives, and its sender never hears of it.
    KillAfter,
    DropReply,
}

struct Case {
    story: Story,
    point: Point,
    fault: Fault,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?} {}", self.story, self.fault, self.point)
    }
}

impl Case {
    fn hash(&self, seed: &str) -> u64 {
        u64::from_be_bytes(Sha256::digest(format!("{seed} {self}"))[..8].try_into().unwrap())
    }

    /// By its name, like its slice, so that a failure can be had again. A move on Flink 2 sends
    /// requests that one on Flink 1 does not.
    fn flink(&self, clean: &[CleanRun]) -> &'static str {
        let sends_it = |run: &&CleanRun| {
            run.story == self.story
                && (run.points.contains(&self.point) || self.point.depends_on_timing())
        };
        let runs = Vec::from_iter(clean.iter().filter(sends_it));
        let flinks =
            Vec::from_iter(FLINKS.iter().filter(|it| runs.iter().any(|r| r.flink == **it)));
        flinks[self.hash("flink") as usize % flinks.len()]
    }
}

struct CleanRun {
    flink: &'static str,
    story: Story,
    ending: Ending,
    points: Vec<Point>,
}

#[test]
fn any_fault_gives_the_same_ending() {
    let choice = std::env::var("SWEEP").ok();
    // The clean runs of the last two take minutes, so they are for `make sweep`.
    let stories = if choice.is_some() { &STORIES } else { &STORIES[..3] };
    let pairs = FLINKS.into_iter().flat_map(|flink| stories.iter().map(move |it| (flink, *it)));
    let clean = in_parallel(pairs, |(flink, story)| record(flink, story));
    let mut cases = all_cases(&clean);
    let total = cases.len();
    choose(&mut cases, choice.as_deref().unwrap_or("seed=0"));
    assert!(!cases.is_empty(), "SWEEP names none of the {total} cases");

    let clean = &clean;
    let queues = FLINKS
        .map(|flink| (flink, Mutex::new(cases.iter().filter(move |c| c.flink(clean) == flink))));
    let lanes = queues.iter().flat_map(|queue| [queue; LANES_PER_FLINK]);
    let results = in_parallel(lanes, |(flink, queue)| {
        let mut lane = None;
        let taken = std::iter::from_fn(|| queue.lock().unwrap().next());
        taken.map(|case| run(lane.get_or_insert_with(|| Lane::new(flink)), case, clean)).collect()
    });
    let results: Vec<Result<bool, String>> = results.into_iter().flat_map(Vec::into_iter).collect();
    let faulty: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(faulty.is_empty(), "{}", faulty.join("\n"));
    let passed = results.iter().filter(|result| **result == Ok(true)).count();
    let skipped = results.len() - passed;
    println!("of {total} cases, {passed} passed and {skipped} were skipped as not reached");
}

fn record(flink: &'static str, story: Story) -> CleanRun {
    let (ending, points) = Lane::new(flink).release(story, None);
    let jobs = match story {
        Story::Upgrade | Story::Move => &["FINISHED", "RUNNING"][..],
        Story::Rollback => &["FINISHED", "CANCELED", "RUNNING"],
        Story::TakeBack | Story::Cutover => &["CANCELED", "RUNNING"],
    };
    assert_eq!(ending.jobs, jobs);
    assert!(ending.follows_the_running_job);
    let counts = (ending.attempts, ending.trial_savepoints, ending.stop_savepoints, ending.records);
    // The moved snapshot lies beside the stop's, and Flink 2 has a native trial before a canonical one.
    let (trials, stops) = match (story, flink) {
        (Story::Move, "2.3") => (2, 2),
        (Story::Move, _) => (1, 2),
        (Story::TakeBack, _) => (0, 0),
        (Story::Cutover, _) => (1, 0),
        _ => (1, 1),
    };
    assert_eq!((counts, ending.uploads_left), ((1, trials, stops, 1), 0));
    CleanRun { flink, story, ending, points }
}

fn all_cases(clean: &[CleanRun]) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for CleanRun { story, points, .. } in clean {
        for point in points {
            if !cases.iter().any(|case| case.story == *story && case.point == *point) {
                cases.extend(FAULTS.map(|fault| Case {
                    story: *story,
                    point: point.clone(),
                    fault,
                }));
            }
        }
    }
    cases
}

fn choose(cases: &mut Vec<Case>, choice: &str) {
    if let Some(seed) = choice.strip_prefix("seed=") {
        cases.sort_by_key(|case| case.hash(seed));
        cases.truncate(SEEDED_CASES);
    } else if let Some((slice, slices)) = choice.split_once('/') {
        let [slice, slices] =
            [slice, slices].map(|n| n.parse::<u64>().expect("a slice such as 2/4"));
        cases.retain(|case| case.hash("slice") % slices + 1 == slice);
    } else if choice != "all" {
        cases.retain(|case| choice.split(',').any(|it| case.to_string().contains(it)));
    }
}

/// Whether the fault was injected, or how the ending differed.
fn run(lane: &mut Lane, case: &Case, clean: &[CleanRun]) -> Result<bool, String> {
    let flink = case.flink(clean);
    let clean = clean.iter().find(|run| run.flink == flink && run.story == case.story).unwrap();
    for _ in 0..TRIES {
        // A thread of that name, so that a panic tells which case it was.
        let (ending, points) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name(format!("{case}, Flink {flink}"));
            let release = || lane.release(case.story, Some((case.point.clone(), case.fault)));
            thread.spawn_scoped(scope, release).unwrap().join().expect("the case passes")
        });
        if ending != clean.ending {
            return Err(format!("{case}, Flink {flink}:\n  {ending:?}, not\n  {:?}", clean.ending));
        }
        if points.contains(&case.point) {
            println!("ok       {case}, Flink {flink}");
            return Ok(true);
        }
    }
    if !case.point.depends_on_timing() {
        return Err(format!("{case}, Flink {flink}: the request was never sent"));
    }
    println!("skipped  {case}, Flink {flink}: not sent in {TRIES} attempts");
    Ok(false)
}

fn in_parallel<T: Send, R: Send>(
    inputs: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = inputs.map(|input| scope.spawn(|| work(input))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a lane failed")).collect()
    })
}
