//! The CustomResourceDefinition, as `crds/` holds it.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::FlinkJobUpgrade;

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn definition() -> Value {
    let mut crd = json!(FlinkJobUpgrade::crd());
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        unwrap_descriptions(schema);
        // kstatus takes a resource without a status for finished, so Helm would not wait.
        schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    }
    crd
}

/// Joins the lines of doc comments, which `kubectl explain` wraps by itself.
fn unwrap_descriptions(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    for (key, value) in fields {
        match value {
            Value::String(text) if key == "description" => *text = text.replace('\n', " "),
            _ => unwrap_descriptions(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let schema = schema.get("items").unwrap_or(schema);
        let mut missing = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field["description"].as_str().is_none_or(str::is_empty) {
                missing.push(path.clone());
            }
            missing.extend(undescribed(&path, field));
        }
        missing
    }

    #[test]
    fn every_field_has_a_description() {
        assert_eq!(undescribed("", definition().pointer(SCHEMA).unwrap()), [""; 0]);
    }

    #[test]
    fn the_committed_file_matches_the_types() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/crds/flinkjobupgrades.yaml");
        let committed: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert!(committed == definition(), "crds/ has drifted: run `make crds`");
    }
}
