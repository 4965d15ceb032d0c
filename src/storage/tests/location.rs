use super::at;
use crate::storage::{ErrorKind, Location};

#[test]
fn a_location_is_normalised_and_keeps_its_scheme() {
    for (written, shown) in [
        ("/x/y/", "file:///x/y"),
        ("file:/x", "file:///x"),
        ("FILE://localhost/x//./y", "file:///x/y"),
        ("file:///", "file:///"),
        ("s3p://bucket/a b%20#ü?x/", "s3p://bucket/a b%20#ü?x"),
        ("gs://bucket", "gs://bucket/"),
        ("wasbs://c@a.blob.core.windows.net/x", "wasbs://c@a.blob.core.windows.net/x"),
        ("https://u:p@Host:443/a b.jar?sig=1", "https://u:p@host/a%20b.jar?sig=1"),
    ] {
        assert_eq!(at(written).to_string(), shown);
        assert_eq!(at(shown), at(written));
    }
}

#[test]
fn schemes_of_one_store_are_one_place() {
    assert_eq!(at("s3a://b/x"), at("s3p://b/x/"));
    assert_eq!(at("abfss://c@a.dfs.core.windows.net/x"), at("wasb://c@a.blob.core.windows.net/x"));
    assert_ne!(at("s3://b/x"), at("gs://b/x"));
    assert_ne!(at("s3://b/x"), at("s3://c/x"));
    assert_ne!(at("http://h/x"), at("https://h/x"));
    assert_ne!(at("https://h/x?v=1"), at("https://h/x?v=2"));
}

#[test]
fn paths_are_joined_and_resolved() {
    let directory = at("s3://b/sp");
    assert_eq!(directory.join("/a//b/").to_string(), "s3://b/sp/a/b");
    assert_eq!(directory.join("../a").to_string(), "s3://b/sp/a");
    assert_eq!(at("s3://b/sp/_metadata/").snapshot_directory(), directory);
    assert_eq!(at("s3://b/my_metadata").snapshot_directory(), at("s3://b/my_metadata"));
    assert_eq!(directory.resolve("a/b:c").unwrap(), at("s3://b/sp/a/b:c"));
    assert_eq!(directory.resolve("file:/x").unwrap(), at("/x"));
    assert!(directory.resolve("../x").is_err());
}

#[test]
fn a_bad_location_is_refused_without_its_secrets() {
    for (text, fix) in [
        ("", "absolute path"),
        ("relative/x", "absolute path"),
        ("file://tmp/x", "three slashes"),
        ("file:x", "three slashes"),
        ("/a/../b", "without \"..\""),
        ("/a\nb", "control character"),
        ("s3:///x", "s3://bucket/path"),
        ("s3://../x", "s3://bucket/path"),
        ("s3a://key:SECRET/x@bucket/x", "from the environment"),
        ("abfss://container/x", "container@account"),
        ("abfss://c@a.dfs.example.org/x", "container@account"),
        ("ftp://u:SECRET?x@host/x", "schemes"),
        ("https://u:SECRET@host:port/x?sig=SECRET", "invalid port"),
    ] {
        let error = Location::parse(text).expect_err(text);
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(message.contains(fix) && !message.contains("SECRET"), "{message}");
    }
}
