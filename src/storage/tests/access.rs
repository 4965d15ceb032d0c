//! Decisions only: nothing here opens a connection.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{allow, at, storage};
use crate::storage::{Access, Depth, ErrorKind};

#[test]
fn prefixes_end_at_component_boundaries() {
    for (prefix, location, allowed) in [
        ("file:", "/any/thing", true),
        ("file://", "/any/thing", true),
        ("file:///data", "file:/data", true),
        ("file:///data/", "/data/x", true),
        ("/data", "file:///data/x", true),
        ("file:///data", "/data2", false),
        ("file:///data/x", "/data", false),
        ("file:", "http://host/x", false),
        ("s3://bucket", "/data", false),
        ("http:", "/data", false),
        ("http:", "http://host/x", true),
        ("http://", "http://host:1/x", true),
        ("https:", "http://host/x", false),
        ("http://127.0.0.1", "http://127.0.0.1:8081/x", true),
        ("http://127.0.0.1:", "http://127.0.0.1:8081/x", true),
        ("http://127.0.0.1", "http://127.0.0.10/x", false),
        ("http://127.0.0.1", "http://127.0.0.1.example/x", false),
        ("http://127.0.0.1", "http://127.0.0.1@other.example/x", false),
        ("http://127.0.0.1:", "http://127.0.0.1:80@other.example/x", false),
        ("http://[::1]", "http://[::1]:8081/x", true),
        ("http://HOST:8081", "http://user:password@host:8081/x", true),
        ("http://host:808", "http://host:8081/x", false),
        ("http://host:80", "http://host/x", true),
        ("http://host:80", "http://host:81/x", false),
        ("http://host/jars/", "http://host/jars/a%2Fb.jar", true),
        ("http://host/jars", "http://host/jars2/a.jar", false),
        ("http://host/jars", "http://host/jars/%2e%2e/a.jar", false),
        ("http://host/jars", "http://host/jars/..%2Fa.jar", false),
        ("http://host/jars", "http://host/jars/..;/a.jar", false),
    ] {
        assert_eq!(allow(&[prefix]).check(&at(location)).is_ok(), allowed, "{prefix} {location}");
    }
}

#[test]
fn stores_and_https_are_open_but_no_flink_url_is() {
    let closed = allow(&[]);
    for open in ["s3://b/x", "gs://b/x", "abfs://c@a.dfs.core.windows.net/x", "https://host/x"] {
        assert_eq!(closed.check(&at(open)), Ok(()));
    }
    assert_eq!(closed.check_flink_url("https://host").unwrap_err().kind(), ErrorKind::NotAllowed);
    assert_eq!(allow(&["https://host"]).check_flink_url("https://host:1").unwrap().port(), Some(1));
    for bad in ["host:8081", "file:///x", ""] {
        let error = Access::everything().check_flink_url(bad).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}

#[test]
fn a_refusal_names_the_flag_that_lifts_it() {
    for (location, prefix) in
        [("/data/x", "file:///data/x"), ("http://u:SECRET@host/x?SECRET", "http://host:80")]
    {
        let message = allow(&[]).check(&at(location)).unwrap_err().to_string();
        assert!(message.ends_with(&format!("--allow {prefix}")), "{message}");
        assert!(!message.contains("SECRET"), "{message}");
        assert_eq!(allow(&[prefix]).check(&at(location)), Ok(()));
    }
}

#[test]
fn a_prefix_that_means_nothing_is_an_error() {
    for prefix in ["", "data", "host:8081", "file://data", "http://u@host", "http://host/?q"] {
        assert!(Access::new(&[prefix.into()]).is_err(), "{prefix}");
    }
}

#[tokio::test]
async fn links_do_not_lead_out_of_a_prefix() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", root.path().display());
    fs::create_dir_all(path("inside/sp")).unwrap();
    fs::create_dir(path("outside")).unwrap();
    symlink(path("outside"), path("inside/exit")).unwrap();
    symlink(path("inside"), path("alias")).unwrap();
    let access = allow(&[&path("alias")]);
    assert_eq!(access.check(&at(&path("inside/not/yet"))), Ok(()));
    assert!(access.check(&at(&path("alias/exit/not/yet"))).is_err());

    // A snapshot that is allowed, whose state files are links to files that are not.
    let case = "tests/fixtures/savepoints/1.20.5-mixed-canonical-rocksdb-separate/savepoint";
    let case = Path::new(env!("CARGO_MANIFEST_DIR")).join(case);
    for file in fs::read_dir(&case).unwrap().map(Result::unwrap) {
        let link = Path::new(&path("inside/sp")).join(file.file_name());
        if file.file_name() == "_metadata" {
            fs::copy(file.path(), link).unwrap();
        } else {
            symlink(file.path(), link).unwrap();
        }
    }
    let (storage, snapshot) = (storage(access, &[]), at(&path("inside/sp")));
    assert!(storage.read_snapshot(&snapshot, Depth::Metadata).await.is_ok());
    let error = storage.read_snapshot(&snapshot, Depth::Files).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotAllowed);
}
