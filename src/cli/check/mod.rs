//! `savegate check`: the controller's gate, with a local Flink and no cluster.

mod manifests;
mod markdown;
mod moving;
mod report;
mod running;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub use manifests::Command;
pub use moving::Move;
use report::{COULD_NOT_CHECK, Outcome};
use serde_json::json;

use super::cluster::period;
use super::output::{self, Format};
use super::place::locate;
use crate::api::{self, Accept, MatchState, Period, SavepointSpec, Version, Waiver};
use crate::gate::{self, Case, Moved, Moves, Report, Wishes};
use crate::mask::{self, Mask};
use crate::platform::secrets;
use crate::probe::{self, Request, SavedHeaders};
use crate::savepoint::Snapshot;
use crate::storage::{self, Access, Depth, ErrorKind, Loaded, Storage};
use crate::upgrade;

/// The variables that the stores take their credentials from begin with these.
const STORES: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];
const RUNNING: &str = "The running version [default: the one in the job's records]";

#[derive(clap::Args, Clone)]
pub struct Check {
    /// A savepoint of the running job: a local path or a URI
    #[arg(long, value_name = "PATH", required = true)]
    savepoint: Option<String>,
    /// The new version's jar: a local path or a URI. Its main() will run
    #[arg(long, required = true)]
    jar: Option<String>,
    /// The class with main() [default: the one in the jar's manifest]
    #[arg(long, value_name = "CLASS")]
    entry_class: Option<String>,
    /// The job's default parallelism
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    parallelism: Option<i32>,
    /// A Flink option; may be repeated
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = setting)]
    configuration: Vec<(String, String)>,
    /// A variable for main(), which gets no others; may be repeated. NAME alone passes on yours
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    environment: Vec<String>,
    /// The resource's savepoint.timeout, which decides how long main() may take
    #[arg(long, value_name = "PERIOD", value_parser = period)]
    savepoint_timeout: Option<Period>,
    /// Consent to lose an operator's state, by uid or ID, or one state of it; may be repeated
    #[arg(long, value_name = "OPERATOR[=STATE]", value_parser = waiver)]
    drop_state: Vec<Waiver>,
    /// An entry of moveState, such as '{operator: tally, toOperator: totals}'; may be repeated
    #[arg(long, value_name = "ENTRY", value_parser = move_entry)]
    move_state: Vec<api::Move>,
    /// ByPlan finds the operators of SQL, and of a job without uids, again after its graph has changed
    #[arg(long, value_name = "ById|ByPlan", default_value = "ById", value_parser = match_state)]
    match_state: MatchState,
    /// Consent to a finding, on one operator if it has one; may be repeated
    #[arg(long, value_name = "CODE[=OPERATOR]", value_parser = consent)]
    accept: Vec<Accept>,
    /// Open no operator, and learn its state from its code alone
    #[arg(long)]
    no_rehearsal: bool,
    /// The Flink distribution that the new version will run on
    #[arg(long, value_name = "DIR", env = "FLINK_HOME", required = true)]
    flink_home: Option<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Its jar
    #[arg(long, value_name = "JAR", help_heading = RUNNING)]
    from_jar: Option<String>,
    /// Its class with main()
    #[arg(long, value_name = "CLASS", requires = "from_jar", help_heading = RUNNING)]
    from_entry_class: Option<String>,
    /// One of its arguments; may be repeated
    #[arg(long, value_name = "ARG", requires = "from_jar", help_heading = RUNNING)]
    #[arg(allow_hyphen_values = true)]
    from_arg: Vec<String>,
    /// The job's records [default: `records` beside the savepoint, or above it]
    #[arg(long, value_name = "PLACE", conflicts_with = "from_jar", help_heading = RUNNING)]
    records: Option<String>,
    /// The new version's arguments
    #[arg(last = true)]
    args: Vec<String>,
    /// In the place of the jar, its class and its arguments.
    #[arg(skip)]
    to: Option<Version>,
}

/// The snapshot, and what each version makes of it.
struct Examined {
    loaded: Loaded,
    new: Report,
    old: Option<Report>,
}

impl Check {
    async fn outcome(&self) -> Result<Outcome, ExitCode> {
        Ok(self.judge(&self.examine(&self.probe()?).await?).0)
    }

    fn probe(&self) -> Result<Probe<'_>, ExitCode> {
        let own = std::env::vars_os();
        let own = own.filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
        let environment = environment(&self.environment, &Vec::from_iter(own));
        let environment = environment.map_err(output::bad_usage)?;
        self.remember_secrets(&environment);
        Ok(Probe { check: self, storage: Storage::new(Access::everything()), environment })
    }

    async fn examine(&self, probe: &Probe<'_>) -> Result<Examined, ExitCode> {
        let location = locate(self.savepoint.as_deref().unwrap_or_default());
        let location = location.map_err(output::bad_usage)?;
        let loaded = probe.storage.read_snapshot(&location, Depth::Entries).await;
        let mut loaded = loaded.map_err(unreadable)?;
        let (saved, sample) =
            (SavedHeaders::of(&loaded.snapshot), std::mem::take(&mut loaded.sample).into());
        let (request, snapshot) = (Request { saved, sample, ..self.request() }, &loaded.snapshot);
        let plan = |new, old| Moves::plan(&self.case(snapshot, new, old), self.wishes());
        let describe_new = async |moves: &Moves| {
            probe
                .describe(
                    &self.new_version(),
                    &Request { moves: moves.clone().into(), ..request.clone() },
                )
                .await
        };
        let unknown = Report::Unavailable { error: String::new() };
        let foreseen = plan(&unknown, None);
        let first = describe_new(&foreseen).await?;
        let old = match &self.from_jar {
            Some(jar) => Some(
                probe
                    .describe(&version(jar, &self.from_entry_class, &self.from_arg), &request)
                    .await?,
            ),
            None => probe.describe_recorded(&loaded, &request).await?,
        };
        // Some moves follow only from both graphs.
        let moves = plan(&first, old.as_ref());
        let is_final = first.description().is_none() || moves.reads_like(&foreseen, snapshot);
        let new = if is_final { first } else { describe_new(&moves).await? };
        Ok(Examined { loaded, new, old })
    }

    fn judge(&self, Examined { loaded, new, old }: &Examined) -> (Outcome, Moves) {
        let moved = Moved::new(self.case(&loaded.snapshot, new, old.as_ref()), self.wishes());
        let settings = self.configuration.iter().map(|(key, value)| (&**key, &**value));
        let mut findings = gate::restore_settings("the -D options", settings);
        findings.extend(moved.judge());
        // A version from the records may fail here only for want of its secrets.
        findings.extend(self.from_jar.iter().flat_map(|_| gate::judge_rollback(moved.unmoved())));
        findings
            .extend(upgrade::judge_offline(&moved.case(), &moved.moves.kept(&loaded.connectors)));
        upgrade::apply_accepts(&self.accept, &mut findings);
        findings.extend(old.as_ref().and_then(|_| gate::reversibility(&moved, &findings)));
        (Outcome::new(gate::compare(&moved.case()), findings), moved.moves)
    }

    fn case<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        new: &'a Report,
        old: Option<&'a Report>,
    ) -> Case<'a> {
        Case { old, waivers: &self.drop_state, ..Case::of(snapshot, new) }
    }

    fn wishes(&self) -> Wishes<'_> {
        Wishes { entries: &self.move_state, matching: self.match_state, ..Wishes::default() }
    }

    fn new_version(&self) -> Version {
        let jar = self.jar.as_deref().unwrap_or_default();
        self.to.clone().unwrap_or_else(|| version(jar, &self.entry_class, &self.args))
    }

    fn remember_secrets(&self, environment: &[(String, String)]) {
        let settings: BTreeMap<_, _> = self.configuration.iter().cloned().collect();
        let mut found = Mask::default();
        found.learn(&json!([
            {"jar": self.jar, "args": self.args, "flinkConfiguration": settings},
            {"jar": self.from_jar, "args": self.from_arg},
        ]));
        environment.iter().for_each(|(name, value)| found.learn_variable(name, value));
        secrets::remember(&found);
    }

    /// What both versions are asked.
    fn request(&self) -> Request {
        Request {
            parallelism: self.parallelism,
            configuration: self.configuration.iter().cloned().collect(),
            rehearse: !self.no_rehearsal,
            timeout: Request::time_limit(
                self.savepoint_timeout.unwrap_or(SavepointSpec::default().timeout),
            ),
            ..Request::default()
        }
    }
}

fn version(jar: &str, entry_class: &Option<String>, args: &[String]) -> Version {
    let (jar, args) = (Some(jar.to_owned()), Some(args.to_vec()));
    Version { jar, entry_class: entry_class.clone(), args, ..Version::default() }
}

struct Probe<'a> {
    check: &'a Check,
    storage: Storage,
    environment: Vec<(String, String)>,
}

impl Probe<'_> {
    async fn describe(&self, version: &Version, request: &Request) -> Result<Report, ExitCode> {
        let location = locate(version.jar.as_deref().unwrap_or_default());
        let location = location.map_err(output::bad_usage)?;
        let copy = self
            .storage
            .download(&location, version.sha256.as_deref())
            .await
            .map_err(unreadable)?;
        self.run(copy.path(), version, request).await
    }

    /// Without it the check goes on, and refuses what it can then not judge.
    async fn describe_recorded(
        &self,
        loaded: &Loaded,
        request: &Request,
    ) -> Result<Option<Report>, ExitCode> {
        let place = self.check.records.as_deref().map(locate).transpose();
        let found = running::find(&self.storage, loaded, place.map_err(output::bad_usage)?).await;
        let Some((record, version)) = found.map_err(unreadable)? else {
            if let Some(place) = &self.check.records {
                output::note(&format!("warning: no record in {place} names this snapshot's job"));
            }
            return Ok(None);
        };
        secrets::learn(&version);
        let jar = version.jar.as_deref().unwrap_or("in an image");
        output::note(&format!("According to {record}, the running version is {jar}."));
        let download = async {
            self.storage.download(&storage::Location::parse(jar)?, version.sha256.as_deref()).await
        };
        let why = match download.await {
            _ if version.jar.is_none() => "it has no jar of its own".to_owned(),
            Err(error) => error.to_string(),
            Ok(copy) => match self.run(copy.path(), &version, request).await? {
                Report::ProgramFailed { error } | Report::Unavailable { error } => error,
                described => return Ok(Some(described)),
            },
        };
        output::note(&format!(
            "warning: the running version cannot be used: {why}; name it with --from-jar"
        ));
        Ok(None)
    }

    async fn run(
        &self,
        jar: &Path,
        version: &Version,
        request: &Request,
    ) -> Result<Report, ExitCode> {
        let mut request = Request {
            jar: Some(jar.to_string_lossy().into_owned()),
            entry_class: version.entry_class.clone(),
            args: version.arguments().to_vec(),
            parallelism: version.parallelism.or(request.parallelism),
            ..request.clone()
        };
        request.configuration.extend(version.configuration());
        let home = self.check.flink_home.clone().unwrap_or_default();
        let report = probe::run_local(&home, &request, &self.environment).await;
        report.map_err(|error| match error {
            probe::Error::NotFlink(_) | probe::Error::NoJava { .. } => output::bad_usage(error),
            _ => could_not_check(error),
        })
    }
}

/// What is missing or damaged would have an upgrade refused too.
fn unreadable(error: storage::Error) -> ExitCode {
    match error.kind() {
        ErrorKind::Unreachable | ErrorKind::Denied | ErrorKind::Rejected => could_not_check(error),
        _ => output::failure(error),
    }
}

fn could_not_check(error: impl Display) -> ExitCode {
    output::failure(error);
    COULD_NOT_CHECK.into()
}

/// The variables that `--env` asks for, given our `own`.
fn environment(
    asked: &[String],
    own: &[(String, String)],
) -> Result<Vec<(String, String)>, String> {
    let opens_store = |(name, value): &&(String, String)| {
        let is_key = mask::is_secret(name) || name.ends_with("_KEY");
        is_key && !value.is_empty() && STORES.iter().any(|store| name.starts_with(store))
    };
    let variable = |text: &String| {
        let (name, value) = match text.split_once('=') {
            Some(("", _)) => return Err("write --env as NAME or NAME=VALUE".to_owned()),
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => own.iter().find(|it| it.0 == *text).cloned().ok_or(format!(
                "--env {text} names no variable that is set; write it as {text}=VALUE"
            ))?,
        };
        match own.iter().filter(opens_store).find(|(_, key)| key.trim() == value.trim()) {
            Some((key, _)) => Err(format!(
                "--env {name} would give main() your {key}, which opens the savepoints; \
                 give it a value of its own, as {name}=VALUE"
            )),
            None => Ok((name, value)),
        }
    };
    asked.iter().map(variable).collect()
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

fn waiver(text: &str) -> Result<Waiver, &'static str> {
    let (operator, state) = match text.split_once('=') {
        Some((operator, state)) => (operator, Some(state)),
        None => (text, None),
    };
    if operator.is_empty() || state == Some("") {
        return Err("write it as OPERATOR or OPERATOR=STATE");
    }
    let (operator, state) = (operator.to_owned(), state.map(str::to_owned));
    Ok(Waiver { operator, state, reason: "--drop-state".to_owned() })
}

/// As in a manifest, and with no need for a reason.
fn move_entry(text: &str) -> Result<api::Move, String> {
    let form = "write it as '{operator: tally, toOperator: totals}'";
    let entry = serde_saphyr::from_str::<serde_json::Map<_, _>>(text);
    let mut entry = entry.map_err(|_| form.to_owned())?;
    entry.entry("reason").or_insert("--move-state".into());
    api::read_whole(&entry.into()).map_err(|error| format!("{error}; {form}"))
}

fn match_state(text: &str) -> Result<MatchState, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "it is ById or ByPlan")
}

fn consent(text: &str) -> Result<Accept, &'static str> {
    let Waiver { operator: code, state: operator, .. } =
        waiver(text).map_err(|_| "write it as CODE or CODE=OPERATOR")?;
    Ok(Accept { code, operator, reason: "--accept".to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiver_names_an_operator_or_one_state() {
        let parsed = |text| waiver(text).map(|waiver| (waiver.operator, waiver.state));
        assert_eq!(parsed("Sink Committer: out"), Ok(("Sink Committer: out".into(), None)));
        assert_eq!(parsed("count=a=b"), Ok(("count".into(), Some("a=b".into()))));
        assert!(["", "=seen", "count="].into_iter().all(|text| parsed(text).is_err()));
    }

    #[test]
    fn the_keys_to_a_store_are_passed_on_under_no_name() {
        let own = [("AWS_SECRET_ACCESS_KEY", "k"), ("AWS_REGION", "r"), ("DB_PASSWORD", "p")];
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let passed = |text: &str| environment(&[text.to_owned()], &own).map(|it| it[0].1.clone());
        let fine = ["AWS_REGION", "DB_PASSWORD", "AWS_SECRET_ACCESS_KEY=a=b"].map(passed);
        assert_eq!(fine.map(Result::unwrap), ["r", "p", "a=b"]);
        for text in ["AWS_SECRET_ACCESS_KEY", "OTHER=k", "UNSET", "=x", ""] {
            assert!(passed(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_setting_needs_a_key() {
        assert_eq!(setting("a=b=c"), Ok(("a".into(), "b=c".into())));
        assert!(setting("a").is_err() && setting("=b").is_err());
    }
}
