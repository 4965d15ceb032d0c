//! A server on loopback that speaks as much of S3, GCS and Azure as Savegate uses.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};

const MODIFIED: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
/// Small, so that listings have several pages.
const PAGE: usize = 3;

#[derive(Default)]
pub struct Contents {
    /// By `bucket/key`.
    pub objects: BTreeMap<String, Vec<u8>>,
    pub redirects: HashMap<String, String>,
    /// Answer every request with this status and error code.
    pub refusal: Option<(u16, &'static str)>,
    pub listings: usize,
    /// The key and the number of bytes of each read.
    pub reads: Vec<(String, usize)>,
    pub authorizations: Vec<Option<String>>,
}

pub struct StandIn {
    pub url: String,
    pub contents: Arc<Mutex<Contents>>,
}

impl StandIn {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let contents = Arc::default();
        let router = Router::new().fallback(answer).with_state(Arc::clone(&contents));
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, contents }
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut Contents) -> T) -> T {
        action(&mut self.contents.lock().unwrap())
    }

    pub fn put(&self, key: &str, bytes: &[u8]) {
        self.with(|contents| contents.objects.insert(key.into(), bytes.into()));
    }

    /// Made-up keys, and this server as the endpoint of every store.
    pub fn environment(&self) -> [(&str, &str); 7] {
        let google =
            r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true}"#;
        [
            ("AWS_ENDPOINT_URL", &self.url),
            ("AWS_ACCESS_KEY_ID", "pasted-with-a-newline\n"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("GOOGLE_BASE_URL", &self.url),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", google),
            ("AZURE_STORAGE_ENDPOINT", &self.url),
            ("AZURE_STORAGE_SAS_KEY", "sig=SECRET"),
        ]
    }
}

async fn answer(
    State(contents): State<Arc<Mutex<Contents>>>,
    request: Parts,
    body: Bytes,
) -> Response {
    let mut contents = contents.lock().unwrap();
    let value = |name| request.headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    contents.authorizations.push(value(header::AUTHORIZATION));
    let decode = |text: &str| -> HashMap<String, String> {
        url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
    };
    let key = decode(&format!("key={}", &request.uri.path()[1..])).remove("key").unwrap();
    let query = decode(request.uri.query().unwrap_or_default());
    if let Some((status, code)) = contents.refusal {
        return error(status, code);
    }
    if let Some(target) = contents.redirects.get(&key) {
        return Redirect::temporary(target).into_response();
    }
    if query.contains_key("list-type") || query.contains_key("comp") {
        return list(&mut contents, &key, &query).into_response();
    }
    if request.method == Method::PUT {
        return put(&mut contents, key, &request, body);
    }
    let Some(object) = contents.objects.get(&key).cloned() else { return error(404, "NoSuchKey") };
    let headers = [(header::ETAG, "\"1\""), (header::LAST_MODIFIED, MODIFIED)];
    let Some(range) = value(header::RANGE) else {
        contents.reads.push((key, object.len()));
        return (headers, object).into_response();
    };
    let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
    let part = object[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
    contents.reads.push((key, part.len()));
    let range = [(header::CONTENT_RANGE, format!("bytes {first}-{last}/{}", object.len()))];
    (StatusCode::PARTIAL_CONTENT, headers, range, part).into_response()
}

fn put(contents: &mut Contents, key: String, request: &Parts, body: Bytes) -> Response {
    let has = |name, value| request.headers.get(name).is_some_and(|it| it == value);
    let must_be_new = has("if-none-match", "*") || has("x-goog-if-generation-match", "0");
    match must_be_new && contents.objects.contains_key(&key) {
        true if has("x-ms-blob-type", "BlockBlob") => error(409, "BlobAlreadyExists"),
        true => error(412, "PreconditionFailed"),
        false => {
            contents.objects.insert(key, body.into());
            [(header::ETAG, "\"1\"")].into_response()
        }
    }
}

fn error(status: u16, code: &str) -> Response {
    let body = format!("<Error><Code>{code}</Code></Error>");
    (StatusCode::from_u16(status).unwrap(), body).into_response()
}

fn list(contents: &mut Contents, bucket: &str, query: &HashMap<String, String>) -> String {
    let prefix = query.get("prefix").map_or("", String::as_str);
    let token = query.get("continuation-token").or(query.get("marker"));
    let start = token.map_or(0, |token| token.parse().unwrap());
    contents.listings += usize::from(start == 0);
    let matches: Vec<_> = (contents.objects.iter())
        .filter_map(|(key, bytes)| {
            Some((key.strip_prefix(bucket)?.strip_prefix('/')?, bytes.len()))
        })
        .filter(|(key, _)| key.starts_with(prefix))
        .filter(|(key, _)| !query.contains_key("delimiter") || !key[prefix.len()..].contains('/'))
        .collect();
    let page = matches.iter().skip(start).take(PAGE);
    let next = |tag| match start + PAGE {
        next if next < matches.len() => format!("<{tag}>{next}</{tag}>"),
        _ => String::new(),
    };
    if query.contains_key("comp") {
        let blob = |(key, size): &(&str, usize)| {
            format!(
                "<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>\
                 <Content-Length>{size}</Content-Length><Content-Type>a/b</Content-Type>\
                 </Properties></Blob>"
            )
        };
        let (blobs, next) = (page.map(blob).collect::<String>(), next("NextMarker"));
        return format!("<EnumerationResults><Blobs>{blobs}</Blobs>{next}</EnumerationResults>");
    }
    let object = |(key, size): &(&str, usize)| {
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size>\
             <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let (objects, next) = (page.map(object).collect::<String>(), next("NextContinuationToken"));
    format!("<ListBucketResult>{objects}{next}</ListBucketResult>")
}
