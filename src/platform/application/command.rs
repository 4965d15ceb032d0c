//! The command line of Flink's container, read as Flink reads it.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use super::Side;

pub const CLASS: &str = "job-classname";
pub const JOB_ID: &str = "job-id";
pub const SAVEPOINT: &str = "fromSavepoint";
pub const UNCLAIMED: &str = "allowNonRestoredState";
const JARS: &str = "jars";

/// The long and the short name of each option.
const OPTIONS: [(&str, &str); 6] = [
    (CLASS, "j"),
    (JOB_ID, "jid"),
    (SAVEPOINT, "s"),
    (UNCLAIMED, "n"),
    (JARS, "jars"),
    ("configDir", "c"),
];
/// Flink 2 dropped these options. They become the settings that they stood for.
const FLINK_1_OPTIONS: [(&str, &str, &str); 2] =
    [("host", "h", "jobmanager.rpc.address"), ("webui-port", "r", "rest.port")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    pub container: String,
    /// The words that start Flink, up to its first option.
    launch: Vec<String>,
    /// How many of those are the container's `command`.
    in_command: usize,
    /// Where among them Flink's script, or the entry point's name for it, stands.
    verb: usize,
    /// By long name. An option without a value has an empty one.
    pub options: BTreeMap<&'static str, String>,
    /// Each `-D`, as `KEY=VALUE` under its key.
    properties: BTreeMap<String, String>,
    /// What `main()` gets.
    pub arguments: Vec<String>,
}

impl CommandLine {
    /// `None` unless a container starts Flink with arguments that can be told apart.
    pub fn find(template: &Value, side: Side, flink_1: bool) -> Option<Self> {
        let containers = template["spec"]["containers"].as_array()?;
        containers.iter().find_map(|container| Self::of(container, side, flink_1))
    }

    fn of(container: &Value, side: Side, flink_1: bool) -> Option<Self> {
        let list = |field: &str| -> Vec<String> {
            let words = container[field].as_array().into_iter().flatten();
            words.map(|word| word.as_str().map_or_else(|| word.to_string(), String::from)).collect()
        };
        let mut launch = [list("command"), list("args")].concat();
        let script = format!("{}.sh", side.verb());
        let is_script =
            |word: &str| !word.contains(' ') && word.rsplit('/').next() == Some(&script);
        let verb = (0..launch.len()).find(|&at| {
            let next = launch.get(at + 1).map(String::as_str);
            launch[at] == side.verb()
                || (is_script(&launch[at]) && next == Some("start-foreground"))
        })?;
        let rest = launch.split_off(verb + if is_script(&launch[verb]) { 2 } else { 1 });
        let mut line = Self {
            container: container["name"].as_str()?.to_owned(),
            in_command: list("command").len().min(launch.len()),
            launch,
            verb,
            ..Self::default()
        };
        line.read(rest.into(), flink_1);
        Some(line)
    }

    /// The first word that is no option of Flink's begins the job's own arguments.
    fn read(&mut self, mut words: VecDeque<String>, flink_1: bool) {
        while let Some(word) = words.pop_front() {
            if word == "--" {
                break;
            } else if let Some(property) = word.strip_prefix("-D") {
                let apart = if property.is_empty() { words.pop_front() } else { None };
                let property = apart.unwrap_or_else(|| property.to_owned());
                let key = property.split('=').next().unwrap_or_default().to_owned();
                // An empty one sets nothing, and as a bare `-D` it would swallow the next word.
                if !property.is_empty() {
                    self.properties.insert(key, property);
                }
            } else if let Some((name, attached)) = option(&word, flink_1) {
                let value = match (name, attached) {
                    (UNCLAIMED, _) => String::new(),
                    (_, Some(value)) => value.to_owned(),
                    (JARS, None) => {
                        let ends = |w: &String| {
                            w == "--" || w.starts_with("-D") || option(w, flink_1).is_some()
                        };
                        let count = words.iter().position(ends).unwrap_or(words.len());
                        words.drain(..count).collect::<Vec<_>>().join(",")
                    }
                    (_, None) => words.pop_front().unwrap_or_default(),
                };
                match FLINK_1_OPTIONS.iter().find(|(long, ..)| *long == name) {
                    Some((.., key)) => self.set(key, &value),
                    None => drop(self.options.entry(name).or_insert(value)),
                }
            } else {
                words.push_front(word);
                break;
            }
        }
        self.arguments = words.into();
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.properties.get(key)?.split_once('=')?.1)
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.properties.insert(key.to_owned(), format!("{key}={value}"));
    }

    pub fn unset(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.properties.retain(|key, _| !unwanted(key));
    }

    /// Flink's options, then the job's arguments behind a `--`, where none can pass for an option.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        for (name, value) in &self.options {
            // By itself, such a value would pass for an option.
            if value.starts_with('-') {
                words.push(format!("--{name}={value}"));
            } else {
                words.push(format!("--{name}"));
                words.extend((*name != UNCLAIMED).then(|| value.clone()));
            }
        }
        words.extend(self.properties.values().map(|property| format!("-D{property}")));
        words.extend((!self.arguments.is_empty()).then(|| "--".to_owned()));
        words.extend(self.arguments.iter().cloned());
        words
    }

    /// What runs before Flink: the container's `command`, if it has one, and its first `args`.
    pub fn entry(&self) -> (Option<&[String]>, &[String]) {
        let (command, arguments) =
            self.launch[..self.verb].split_at(self.in_command.min(self.verb));
        match (self.in_command, command) {
            (0, _) => (None, arguments),
            // This shell would take the next word for Flink's script.
            (_, [shell])
                if matches!(shell.rsplit('/').next(), Some("sh" | "bash"))
                    && arguments.is_empty() =>
            {
                (Some(&[]), &[])
            }
            _ => (Some(command), arguments),
        }
    }

    pub fn container_in<'a>(&self, template: &'a mut Value) -> Option<&'a mut Value> {
        let containers = template.pointer_mut("/spec/containers")?.as_array_mut()?;
        containers.iter_mut().find(|container| container["name"] == self.container)
    }

    pub fn write_to(&self, template: &mut Value) {
        let Some(container) = self.container_in(template) else { return };
        let (command, arguments) = self.launch.split_at(self.in_command);
        if !command.is_empty() {
            container["command"] = json!(command);
        }
        container["args"] = json!([arguments, &self.words()].concat());
    }
}

/// The option that a word names, with the value after its `=`. Flink accepts any unique beginning
/// of a long name.
pub fn option(word: &str, flink_1: bool) -> Option<(&'static str, Option<&str>)> {
    let word = word.strip_prefix("--").or_else(|| word.strip_prefix('-'))?;
    let (given, value) = word.split_once('=').map_or((word, None), |(n, value)| (n, Some(value)));
    let old = FLINK_1_OPTIONS.iter().filter(|_| flink_1).map(|&(long, short, _)| (long, short));
    let known: Vec<_> = OPTIONS.into_iter().chain(old).collect();
    let exact = known.iter().find(|(long, short)| given == *long || given == *short);
    let begun: Vec<_> = known.iter().filter(|(long, _)| long.starts_with(given)).collect();
    let (name, _) = exact.or(begun.first().copied().filter(|_| begun.len() == 1))?;
    Some((name, value))
}

/// Keeps Kubernetes from expanding `$(VARIABLE)` in a user's text.
pub fn literal(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        escaped.push(character);
        if character == '$' && matches!(characters.peek(), Some('$' | '(')) {
            escaped.push('$');
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(container: Value, flink_1: bool) -> Option<CommandLine> {
        let mut container = container;
        container["name"] = json!("flink");
        let template = json!({"spec": {"containers": [{"name": "logs"}, container]}});
        CommandLine::find(&template, Side::JobManager, flink_1)
    }

    fn rewritten(args: &str, flink_1: bool) -> String {
        let args: Vec<_> = ["standalone-job"].into_iter().chain(args.split(' ')).collect();
        line(json!({"args": args}), flink_1).unwrap().words().join(" ")
    }

    #[test]
    fn every_spelling_of_an_option_is_understood() {
        let all =
            "--allowNonRestoredState --fromSavepoint p --job-classname M -Da=b=c -- --topic t";
        for spelling in [
            "-j M -s p -n -D a=b=c --topic t",
            "--job-classname=M --from p --allow -Da=x -Da=b=c -- --topic t",
            all,
        ] {
            assert_eq!(rewritten(spelling, false), all);
        }
        assert_eq!(rewritten("--jars a b -j M", false), "--jars a,b --job-classname M");
    }

    #[test]
    fn no_word_changes_its_meaning_when_it_is_written_back() {
        assert_eq!(rewritten("--jars=-s", false), "--jars=-s");
        assert_eq!(rewritten("-Da=b -D", false), "-Da=b");
        assert_eq!(rewritten("-D  -Da=b", false), "-Da=b");
    }

    #[test]
    fn options_after_the_jobs_first_argument_are_the_jobs() {
        assert_eq!(rewritten("--topic t -s p -Da=b", true), "-- --topic t -s p -Da=b");
    }

    #[test]
    fn options_of_flink_1_are_put_in_words_that_flink_2_knows() {
        let settled = "--job-classname M -Djobmanager.rpc.address=$(IP)";
        assert_eq!(rewritten("--host $(IP) -j M", true), settled);
        assert_eq!(rewritten("-j M --host db", false), "--job-classname M -- --host db");
        assert_eq!(rewritten("-j M -- --host db", true), "--job-classname M -- --host db");
    }

    #[test]
    fn the_launch_is_found_in_command_or_args_but_not_in_a_script() {
        let entry = |container| {
            let line = line(container, false)?;
            Some((line.entry().0.map(|command| command.join(" ")), line.words().join(" ")))
        };
        let found = |command: Option<&str>| Some((command.map(String::from), "-Da=b".to_owned()));
        assert_eq!(entry(json!({"args": ["standalone-job", "-Da=b"]})), found(None));
        let wrapped = json!({"command": ["/entry.sh", "standalone-job", "-Da=b"]});
        assert_eq!(entry(wrapped), found(Some("/entry.sh")));
        let direct =
            json!({"command": ["bin/standalone-job.sh"], "args": ["start-foreground", "-Da=b"]});
        assert_eq!(entry(direct), found(Some("")));
        assert_eq!(
            entry(json!({"command": ["sh", "-c", "bin/standalone-job.sh start-foreground"]})),
            None
        );
        assert_eq!(entry(json!({"args": ["jobmanager"]})), None);
    }

    #[test]
    fn text_is_escaped_only_where_kubernetes_would_change_it() {
        let escaped = ["$(A)", "$$", "$$(A)", "$HOME ${B} $"].map(literal);
        assert_eq!(escaped, ["$$(A)", "$$$", "$$$$(A)", "$HOME ${B} $"]);
    }
}
