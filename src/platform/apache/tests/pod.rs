use serde_json::json;

use super::super::configuration;
use super::super::pod::{MAIN_CONTAINER, defaults, local_path, program, template};
use super::*;

fn pod(spec: Value) -> Value {
    template(&spec, &configuration::of(&spec))["spec"].clone()
}

#[test]
fn templates_merge_by_position_unless_the_spec_asks_for_names() {
    let layer = |name: &str| {
        let main = json!({"name": MAIN_CONTAINER, "env": [{"name": name, "value": "1"}]});
        json!({"spec": {"containers": [main]}})
    };
    let mut spec = json!({"podTemplate": layer("A"), "jobManager": {"podTemplate": layer("B")}});
    assert_eq!(pod(spec.clone())["containers"][0]["env"], json!([{"name": "B", "value": "1"}]));
    configuration::set(&mut spec, "kubernetes.operator.pod-template.merge-arrays-by-name", "true");
    assert_eq!(pod(spec)["containers"][0]["env"].as_array().unwrap().len(), 2);
}

#[test]
fn the_pod_has_what_the_configuration_adds() {
    let pod = pod(json!({
        "image": "orders:2",
        "serviceAccount": "flink",
        "flinkConfiguration": {
            "containerized.master.env.REGION": "eu",
            "kubernetes": {
                "container.image.pull-secrets": ["a", "b"],
                "env.secretKeyRef": "env:PASSWORD,secret:db,key:password",
                "secrets": "tls:/etc/tls",
                "jobmanager.node-selector": "{pool: flink, zone: 'a'}",
            },
        },
    }));
    let password = json!({"secretKeyRef": {"name": "db", "key": "password"}});
    let expected = json!({
        "serviceAccountName": "flink",
        "imagePullSecrets": [{"name": "a"}, {"name": "b"}],
        "nodeSelector": {"pool": "flink", "zone": "a"},
        "volumes": [{"name": "tls-volume", "secret": {"secretName": "tls"}}],
        "containers": [{
            "name": MAIN_CONTAINER,
            "image": "orders:2",
            "env": [{"name": "REGION", "value": "eu"}, {"name": "PASSWORD", "valueFrom": password}],
            "volumeMounts": [{"name": "tls-volume", "mountPath": "/etc/tls"}],
        }],
    });
    assert_eq!(pod, expected);
}

#[test]
fn the_program_sees_the_operators_defaults_but_not_the_old_versions_keys() {
    let resource = deployment(json!({"flinkConfiguration": {"old": "1"}}));
    let running =
        [("old", "1"), ("default", "2"), ("s3.secret-key", "******"), ("pipeline.jars", "x")];
    let inherited = defaults(&resource, running.map(|(k, v)| (k.into(), v.into())).into());
    let patch = json!({"flinkConfiguration": {"old": null}, "taskManager": {"replicas": 3}});
    let program =
        program("orders", &resource.spec_for(&version(json!({"patch": patch}))), inherited);
    let keys: Vec<_> = program.configuration().into_keys().collect();
    assert_eq!(keys, ["default", "pipeline.name", "taskmanager.numberOfTaskSlots"]);
    assert_eq!(program.parallelism, Some(6));
}

#[test]
fn only_a_path_in_the_pod_is_local() {
    let paths = ["local:///a.jar", "file:/a.jar", "/a.jar", "s3://b/a.jar", "local://host/a.jar"];
    assert_eq!(paths.map(local_path), [Some("/a.jar"), Some("/a.jar"), Some("/a.jar"), None, None]);
}
