//! The manual's links, its generated pages, and the findings that the command line explains.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::savegate;

/// `tests/e2e/manual.rs` runs the commands of these, and compares the output.
const FOLLOWED: [&str; 5] = ["getting-started", "refusals", "check", "rollback", "recovery"];

fn file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(file(path)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let files =
        ["", "docs", "docs/reference"].into_iter().flat_map(|it| fs::read_dir(file(it)).unwrap());
    let files =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "md"));
    files.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

fn has_anchor(page: &str, anchor: &str) -> bool {
    let slug = |heading: &str| {
        let text = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    prose(page).lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for (path, page) in pages() {
        for link in prose(&page).split("](").skip(1).filter_map(|it| it.split(')').next()) {
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if name.is_empty() { path.clone() } else { path.parent().unwrap().join(name) };
            let is_found = || fs::read_to_string(&target).is_ok_and(|it| has_anchor(&it, anchor));
            if !(target.exists() && (anchor.is_empty() || is_found())) {
                broken.push(format!("{}: {link}", path.display()));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 100, "{}", broken.join("\n"));
}

#[test]
fn the_reference_is_what_the_code_gives() {
    for name in ["resources", "cli", "findings"] {
        let is_current =
            read(&format!("docs/reference/{name}.md")) == savegate(&["reference", name]).stdout;
        assert!(is_current, "docs/reference/{name}.md is out of date; run `make docs`");
    }
    let values = format!("```yaml\n{}```\n", read("charts/savegate/values.yaml"));
    assert!(read("docs/reference/chart.md").ends_with(&values), "run `make docs`");
}

#[test]
fn every_output_is_one_that_a_test_produces() {
    let followed = String::from_iter(FOLLOWED.map(|name| read(&format!("docs/{name}.md"))));
    for (path, page) in pages() {
        for output in page.split("```").filter(|it| it.starts_with("text\n")) {
            assert!(followed.contains(output), "{}: {output}", path.display());
        }
    }
}

#[test]
fn a_finding_is_explained_with_its_way_forward() {
    let found = savegate(&["finding", "staterenamed"]);
    let parts = ["StateRenamed (Error)", "Example: ", "Fix: Move it with `toState`"];
    assert!(
        found.code == 0 && parts.iter().all(|it| found.stdout.contains(it)),
        "{}",
        found.stdout
    );
    assert!(savegate(&["finding"]).stdout.contains("\nOneWay "));
    let unknown = savegate(&["finding", "StateRenamd"]);
    assert!(unknown.code == 1 && unknown.stderr.contains("`savegate finding` lists"));
}
