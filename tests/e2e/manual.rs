//! Runs the commands of the manual from its pages, and applies its manifests.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::node::repository;
use crate::harness::{Node, controller, edited, kubeconfig, kubectl, must, run, savegate};

/// A file of `examples/`, with this test's image, bucket and output directory.
fn example(t: &Node, path: &str) -> String {
    let other_stores =
        "# For a store other than AWS, add s3.endpoint and s3.path.style.access here.";
    fs::read_to_string(repository(&format!("examples/{path}")))
        .unwrap()
        .replace("flink:2.3.0-java17", "localhost/flink:2.3-v1")
        .replace("s3://my-bucket/", &t.s3_uri(""))
        .replace("namespace: shop", &format!("namespace: {}", t.name))
        .replace(other_stores, &t.flink_properties().replace('\n', "\n    "))
        .replace("{name: data, emptyDir: {}}", &t.data_volume().to_string())
}

/// A reader's checkout, with a kubeconfig that the page may change.
fn check_out(t: &Node) {
    let root = t.dir.join("checkout");
    fs::create_dir_all(root.join("bin")).unwrap();
    must(run(Command::new("cp").args(["-r", &repository("examples")]).arg(&root)));
    for path in ["session/cluster.yaml", "session/upgrade.yaml", "chart/values.yaml"] {
        fs::write(root.join("examples").join(path), example(t, path)).unwrap();
    }
    symlink(repository("e2e"), root.join("e2e")).unwrap();
    symlink(savegate().get_program(), root.join("bin/kubectl-savegate")).unwrap();
    fs::copy(kubeconfig(), root.join("kubeconfig")).unwrap();
}

fn page(name: &str) -> String {
    fs::read_to_string(repository(name)).unwrap()
}

/// The language and the text of each block of code.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap()).collect()
}

/// Whether it succeeded, and all that it printed. There is no AWS CLI here, so the test does the upload.
fn shell(t: &Node, commands: &str) -> (bool, String) {
    let commands = commands.replace(" shop", &format!(" {}", t.name));
    let script = format!("exec 2>&1; PATH=$PWD/bin:$PATH; aws() {{ test -f \"$3\"; }}\n{commands}");
    let root = t.dir.join("checkout");
    let mut shell = Command::new("bash");
    shell
        .env("KUBECONFIG", root.join("kubeconfig"))
        .env("BUCKET", "unused")
        .env_remove("FLINK_HOME");
    let output = shell.current_dir(root).args(["-ec", &script]).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    (
        output.status.success(),
        said.replace(&t.s3_uri(""), "s3://my-bucket/").replace(&t.name, "shop"),
    )
}

/// With IDs, times and counts left out.
fn wording(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
    let varies = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            || (word.len() >= 6 && word.chars().all(|c| c.is_ascii_hexdigit()))
    };
    Vec::from_iter(words.filter(|it| !varies(it))).join(" ")
}

/// Runs a page's commands from that heading on. Gives the output that differs from what the page shows.
fn follow(t: &Node, name: &str, heading: &str) -> String {
    let page = page(&format!("docs/{name}.md"));
    let blocks = blocks(&page[page.find(heading).unwrap()..]);
    let mut differences = String::new();
    for (index, (_, commands)) in blocks.iter().enumerate().filter(|(_, it)| it.0 == "sh") {
        let shown = blocks.get(index + 1).filter(|it| it.0 == "text").map_or("", |it| it.1);
        let (has_succeeded, said) = shell(t, commands);
        assert!(has_succeeded || shown.contains("Error"), "{commands}{said}{differences}");
        if !shown.lines().all(|line| wording(&said).contains(&wording(line))) {
            differences += &format!("{commands}printed:\n{said}\n");
        }
    }
    differences
}

fn get_started(t: &Node) {
    // Step 1 needs Docker and a registry. The node has that image already.
    t.install_once();
    check_out(t);
    t.put_on_s3(&t.flink("flink-jobmanager", "2.3").jar("counter"), "jars/counter.jar");
    assert_eq!(follow(t, "getting-started", "## 2."), "");
    t.output.assert_continuous(&["v1", "v2"]);
}

#[test]
fn the_api_server_and_helm_take_each_manifest() {
    controller::install_crds();
    let base: Value = serde_saphyr::from_str(&page("examples/session/upgrade.yaml")).unwrap();
    let names = fs::read_dir(repository("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = names.filter(|it| it.extension().is_some_and(|it| it == "md"));
    let all = String::from_iter(
        pages.map(|it| fs::read_to_string(it).unwrap()).chain([page("README.md")]),
    );
    let manifests = Vec::from_iter(blocks(&all).into_iter().filter(|it| it.0 == "yaml"));
    assert!(manifests.len() > 15);
    for (_, text) in manifests {
        let file = tempfile::NamedTempFile::new().unwrap();
        let manifest: Value = serde_saphyr::from_str(text).unwrap();
        let is_part = text.starts_with("spec:");
        fs::write(&file, if is_part { edited(&base, manifest) } else { manifest }.to_string())
            .unwrap();
        let mut command = kubectl();
        command.args(["apply", "--dry-run=server", "--validate=strict"]);
        if text.starts_with("# values.yaml") {
            command = Command::new("helm");
            command.args(["template", &repository("charts/savegate")]);
        }
        run(command.arg("-f").arg(file.path())).unwrap_or_else(|error| panic!("{text}{error}"));
    }
}

on_node!(five_tasks, matrix());
fn five_tasks(t: &Node) {
    get_started(t);
    let mut differences = follow(t, "refusals", "# ");
    t.output.assert_continuous(&["v1", "v2", "v3"]);
    let v3 = t.running_job(&t.flink("flink-jobmanager", "2.3"));
    differences += &follow(t, "check", "# ");
    v3.assert_never_interrupted();
    differences += &follow(t, "rollback", "# ");
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);
    t.recreate_namespace();
    differences += &follow(t, "recovery", "# ");
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);
    assert!(differences.is_empty(), "{differences}");
}

on_node!(kubectl_and_helm_gate_a_session_job);
fn kubectl_and_helm_gate_a_session_job(t: &Node) {
    get_started(t);
    let (flink, upgrade) = (t.flink("flink-jobmanager", "2.3"), t.upgrade("orders"));
    let savepoints = t.list_s3("savepoints/");

    assert_eq!(follow(t, "gitops", "## Helm"), "");
    let left = t.list_s3("savepoints/");
    assert!(savepoints.iter().all(|file| left.contains(file)), "{savepoints:?} became {left:?}");
    let status = upgrade.status();
    assert_eq!(status.phase(), "Succeeded", "Helm did not wait: {status}");
    let (v3, savepoints) = (t.running_job(&flink), t.list_s3("savepoints/"));
    let metadata = format!("{}/_metadata", status["savepoint"]["path"].as_str().unwrap());
    assert!(savepoints.contains(&metadata), "{metadata} is not among {savepoints:?}");

    let v4 = "--set 'to.args={--name,orders,--output,/data/output,--version,v4,--uid,counter}'";
    let (has_succeeded, error) =
        shell(t, &format!("helm upgrade orders examples/chart --wait --timeout 15m {v4}"));
    assert!(!has_succeeded, "{error}");
    let status = upgrade.status();
    assert_eq!((status.phase(), status.codes("Error")), ("Refused", vec!["OperatorMissing"]));
    let refusal = status.condition("Stalled")["message"].as_str().unwrap();
    assert!(error.contains(refusal) && !error.contains("deadline exceeded"), "{error}");
    assert!(t.metrics().contains(r#"savegate_attempts_total{outcome="Refused""#));
    assert!(shell(t, "kubectl savegate explain orders").1.contains("OperatorMissing"));

    must(t.helm(&["uninstall", "orders", "--wait"]));
    must(t.uninstall());
    assert_eq!(t.get("fju")["items"], json!([]));
    t.output.assert_continuous(&["v1", "v2", "v3"]);
    v3.assert_never_interrupted();
    let left = t.list_s3("savepoints/");
    assert!(savepoints.iter().all(|file| left.contains(file)), "{savepoints:?} became {left:?}");
}
