//! The judge: what the counting job's committed output says about an upgrade.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::eventually;

/// As in `Numbers.java`.
const KEYS: u64 = 4;

pub struct Output<S = PathBuf>(pub S);

pub trait Source {
    /// Whether each key comes from a partition of its own, and so may be ahead of the others.
    const IS_PARTITIONED: bool = false;

    /// The text of all committed files.
    fn committed(&self) -> String;
}

impl Source for PathBuf {
    fn committed(&self) -> String {
        let files = fs::read_dir(self).into_iter().flatten().map(Result::unwrap);
        // The sink hides a file behind a dot until it commits it.
        let files = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.'));
        files.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
    }
}

#[derive(Debug)]
pub struct Line {
    pub version: String,
    pub number: u64,
    pub count: u64,
}

/// Each list but the first holds the numbers of the records at fault.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Who wrote, in the order of the input.
    pub versions: Vec<String>,
    pub missing: Vec<u64>,
    pub doubled: Vec<u64>,
    pub miscounted: Vec<u64>,
}

impl<S: Source> Output<S> {
    /// The committed lines, in the order of the input.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<_> = self.0.committed().lines().map(parse).collect();
        lines.sort_by_key(|line| line.number);
        lines
    }

    /// Waits until `version` has committed more than it has now: enough to cover every key.
    #[track_caller]
    pub fn wait_for_more(&self, version: &str) {
        let written = || self.lines().iter().filter(|line| line.version == version).count() as u64;
        let wanted = written() + 2 * KEYS;
        eventually(&format!("more output from {version}"), || (written() >= wanted).then_some(()));
    }

    pub fn verdict(&self) -> Verdict {
        let lines = self.lines();
        match S::IS_PARTITIONED {
            true => Verdict { versions: writers_of_each_key(&lines), ..judge(&lines) },
            false => judge(&lines),
        }
    }

    /// These versions wrote in this order, the last still writes, and every record is there once
    /// with the right count.
    #[track_caller]
    pub fn assert_continuous(&self, versions: &[&str]) {
        self.wait_for_more(versions.last().expect("at least one version"));
        assert_eq!(self.verdict(), flawless(versions));
    }
}

pub fn flawless(versions: &[&str]) -> Verdict {
    Verdict { versions: versions.iter().map(|&v| v.to_owned()).collect(), ..Verdict::default() }
}

fn parse(line: &str) -> Line {
    let [version, _key, number, count] = line.split(' ').collect::<Vec<_>>()[..] else {
        panic!("not a line of the counting job: {line:?}");
    };
    Line { version: version.into(), number: number.parse().unwrap(), count: count.parse().unwrap() }
}

/// One list if the keys agree, else their lists one after another.
fn writers_of_each_key(sorted: &[Line]) -> Vec<String> {
    let mut lists = Vec::from_iter((0..KEYS).map(|key| {
        let lines = sorted.iter().filter(|line| line.number % KEYS == key);
        let mut writers = Vec::from_iter(lines.map(|line| line.version.clone()));
        writers.dedup();
        writers
    }));
    lists.dedup();
    lists.concat()
}

fn judge(sorted: &[Line]) -> Verdict {
    let mut verdict = Verdict::default();
    // Subtasks commit one by one, so a gap is only certain within a key.
    let mut next_by_key = BTreeMap::new();
    for line in sorted {
        let key = line.number % KEYS;
        let next = next_by_key.insert(key, line.number + KEYS).unwrap_or(key);
        verdict.missing.extend((next..line.number).step_by(KEYS as usize));
        if line.number < next {
            verdict.doubled.push(line.number);
        }
        if line.count != line.number / KEYS + 1 {
            verdict.miscounted.push(line.number);
        }
        if verdict.versions.last() != Some(&line.version) {
            verdict.versions.push(line.version.clone());
        }
    }
    verdict
}

#[test]
fn the_judge_names_each_kind_of_fault() {
    let verdict = |lines: &[&str]| judge(&lines.iter().copied().map(parse).collect::<Vec<_>>());
    let sound = || flawless(&["a", "b"]);
    assert_eq!(verdict(&["a 0 0 1", "a 1 1 1", "b 0 4 2"]), sound());
    assert_eq!(verdict(&["a 0 4 2", "b 0 12 4"]), Verdict { missing: vec![0, 8], ..sound() });
    assert_eq!(verdict(&["a 0 0 1", "b 0 0 1"]), Verdict { doubled: vec![0], ..sound() });
    assert_eq!(verdict(&["a 0 0 1", "b 0 4 1"]), Verdict { miscounted: vec![4], ..sound() });
}

#[test]
fn partitions_may_change_hands_at_different_records_but_all_in_the_same_way() {
    let writers = |versions: &str| {
        let line = |(number, version)| parse(&format!("{version} 0 {number} 1"));
        writers_of_each_key(&Vec::from_iter(versions.chars().enumerate().map(line))).concat()
    };
    assert_eq!(writers("aaaabababbbb"), "ab");
    assert_eq!(writers("aaaabbbbbbba"), "ababa");
}
