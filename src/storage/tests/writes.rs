//! The conditional write, and the job's line on top of it.

use futures::future::join_all;

use super::stand_in::StandIn;
use super::{allow, at, storage};
use crate::api::Line;
use crate::evidence::line;
use crate::storage::{ErrorKind, Location, Storage};
use crate::upgrade::Code;

/// Runs the check on an empty directory on disk, and in each kind of store.
async fn everywhere(check: impl AsyncFn(&Storage, Location)) {
    let (server, disk) = (StandIn::start().await, tempfile::tempdir().unwrap());
    let storage = storage(allow(&["file:"]), &server.environment());
    for root in
        [disk.path().to_str().unwrap(), "s3://s", "gs://g", "abfss://a@a.dfs.core.windows.net"]
    {
        check(&storage, at(root).join("lines/shop")).await;
    }
}

#[tokio::test]
async fn of_all_who_create_a_file_one_does() {
    everywhere(async |storage, directory| {
        let file = directory.join("1.line");
        let tries = join_all((0..8).map(|n| storage.create_file(&file, vec![n]))).await;
        let winners = (0..).zip(tries).filter_map(|(n, created)| created.unwrap().then_some(n));
        let winners: Vec<u8> = winners.collect();
        assert_eq!(winners.len(), 1, "{file}");
        assert_eq!(storage.read_file(&file).await.unwrap(), Some(winners));
        assert_eq!(storage.list(&directory, |_| true).await.unwrap().len(), 1, "{file}");
    })
    .await;
}

#[tokio::test]
async fn a_write_that_is_refused_is_not_taken_for_a_conflict() {
    let server = StandIn::start().await;
    let storage = storage(allow(&[]), &server.environment());
    server.with(|contents| contents.refusal = Some((403, "AccessDenied")));
    let error = storage.create_file(&at("s3://b/1.line"), Vec::new()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert!(error.to_string().starts_with("cannot write"), "{error}");
}

#[tokio::test]
async fn whoever_saves_a_line_that_has_moved_gets_the_newest_revision() {
    everywhere(async |storage, directory| {
        let path = directory.to_string();
        let revision = |revision, selector: &str| Line {
            path: path.clone(),
            revision,
            selector: selector.into(),
            ..Line::default()
        };
        assert_eq!(line::read(storage, &path, 0).await, Ok(None));
        for known in 0..11 {
            assert_eq!(line::save(storage, &revision(known, "first")).await, Ok(None));
        }
        let late = line::save(storage, &revision(3, "second")).await;
        assert_eq!(late, Ok(Some(revision(11, "first"))));
        assert_eq!(line::read(storage, &path, 11).await, Ok(None));

        let later = br#"{"version": 2, "line": {}}"#.to_vec();
        storage.write_file(&directory.join("0000000012.line"), later).await.unwrap();
        let fault = line::read(storage, &path, 0).await.unwrap_err();
        assert!(fault.finding.is(Code::LineUnreadable), "{fault}");
    })
    .await;
}
