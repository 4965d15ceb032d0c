//! JSON over plain HTTP, for tests that ask too often to start a process each time.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::PATIENCE;
use super::proxy::{header, read_head};

/// The status, and the body or null. A `PATCH` is a merge patch.
pub fn call(method: &str, url: &str, body: &Value) -> (u16, Value) {
    let (host, path) = url.trim_start_matches("http://").split_once('/').expect("a path");
    let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let mut server = TcpStream::connect(host).unwrap();
    server.set_read_timeout(Some(*PATIENCE)).unwrap();
    // Version 1.0 rules out a reply in chunks.
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nhost: {host}\r\ncontent-type: application/{kind}\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    server.write_all(request.as_bytes()).unwrap();
    let mut server = BufReader::new(server);
    let head = read_head(&mut server).unwrap();
    let length = header(&head, "content-length").map_or(u64::MAX, |n| n.parse().unwrap());
    (status(&head[0]), serde_json::from_reader(server.take(length)).unwrap_or_default())
}

/// The body of a reply that has to be a success.
#[track_caller]
pub fn succeed(method: &str, url: &str, body: &Value) -> Value {
    let (status, reply) = call(method, url, body);
    assert!(status < 300, "{method} {url}: {status} {reply}");
    reply
}

#[track_caller]
pub fn get(url: &str) -> Value {
    succeed("GET", url, &Value::Null)
}

/// Takes apart a raw reply that is not in chunks.
pub fn parse(reply: &[u8]) -> (u16, Value) {
    let reply = String::from_utf8_lossy(reply);
    let (head, body) = reply.split_once("\r\n\r\n").expect("a reply");
    (status(head), serde_json::from_str(body).unwrap_or_default())
}

pub fn json_reply(status: u16, body: &Value) -> Vec<u8> {
    let body = body.to_string();
    let length = body.len();
    format!("HTTP/1.1 {status} -\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}")
        .into_bytes()
}

fn status(head: &str) -> u16 {
    head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a status line")
}
