//! The servers that only one test needs, and so starts for itself.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::flink::Flink;
use crate::harness::{Scenario, must, run, stack};

fn libraries(package: &str) -> String {
    format!("{}/jars/{package}", stack("SAVEGATE_TOOLS"))
}

/// A version of a job whose connectors are on its class path, and not in its jar.
pub fn version(t: &Scenario, package: &'static str, args: &[&str]) -> Value {
    let jar = format!("file://{}", t.flink.jar(package).display());
    let files = fs::read_dir(libraries(package)).unwrap();
    let urls = Vec::from_iter(files.map(|it| format!("file://{}", it.unwrap().path().display())));
    let args = [&["--name", &t.name], args].concat();
    json!({"jar": jar, "args": args, "flinkConfiguration": {"pipeline.classpaths": urls.join(";")}})
}

/// A package of `e2e/jobs` that answers in lines. It ends when its input does.
pub struct Server {
    process: RefCell<(Child, Lines<BufReader<ChildStdout>>)>,
    log: PathBuf,
}

impl Server {
    pub fn start(t: &Scenario, package: &'static str, argument: &str) -> Self {
        Self::start_in(&t.dir, &t.flink, package, argument)
    }

    fn start_in(dir: &Path, flink: &Flink, package: &'static str, argument: &str) -> Self {
        let path = format!("{}:{}/*", flink.jar(package).display(), libraries(package));
        let log = dir.join(format!("{package}.log"));
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m", "-cp", &path]);
        java.args([&format!("{package}.Main"), argument]).current_dir(dir);
        java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut child = java.spawn().expect("java starts");
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { process: RefCell::new((child, lines)), log }
    }

    pub fn line(&self) -> String {
        let line = self.process.borrow_mut().1.next();
        line.unwrap_or_else(|| panic!("{}", fs::read_to_string(&self.log).unwrap())).unwrap()
    }

    pub fn ask(&self, command: &str) -> String {
        let _ = writeln!(self.process.borrow_mut().0.stdin.as_mut().unwrap(), "{command}");
        self.line()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let (child, _) = self.process.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

pub struct Broker {
    pub server: Server,
    pub plain: String,
    /// Behind TLS with the certificate `broker.crt`, and a login. `guest` has no rights.
    pub secured: String,
}

impl Broker {
    pub fn start(t: &Scenario) -> Self {
        Self::start_at(&t.dir, "127.0.0.1")
    }

    pub fn start_at(dir: &Path, host: &str) -> Self {
        let sockets = [(); 3].map(|()| TcpListener::bind((host, 0)).unwrap());
        let [plain, secured, quorum] =
            sockets.each_ref().map(|it| it.local_addr().unwrap().to_string());
        let request = "req -x509 -newkey rsa:2048 -nodes -keyout broker.key -out broker.crt -subj /CN=broker \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        must(run(Command::new("openssl").args(request.split(' ')).current_dir(dir)));
        let pem =
            ["broker.key", "broker.crt"].map(|name| fs::read_to_string(dir.join(name)).unwrap());
        fs::write(dir.join("broker.pem"), pem.concat()).unwrap();
        let login = "org.apache.kafka.common.security";
        let settings = format!(
            "listeners=PLAINTEXT://{plain},SASL_SSL://{secured},CONTROLLER://{quorum}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
            process.roles=broker,controller\nnode.id=1\nlog.dirs=kafka\nlog.cleaner.enable=false
            controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@{quorum}
            auto.create.topics.enable=false\ntransaction.abort.timed.out.transaction.cleanup.interval.ms=500
            offsets.topic.replication.factor=1\ntransaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1\ntransaction.state.log.num.partitions=1
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:reader
            ssl.keystore.type=PEM\nssl.keystore.location=broker.pem\nsasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={login}.scram.ScramLoginModule required;
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required user_reader=\"plain-secret\" user_guest=\"guest-secret\";"
        );
        fs::write(dir.join("broker.properties"), settings).unwrap();
        drop(sockets);
        let flink = Flink { version: "2.3", url: String::new() };
        Self {
            server: Server::start_in(dir, &flink, "broker", "broker.properties"),
            plain,
            secured,
        }
    }
}
