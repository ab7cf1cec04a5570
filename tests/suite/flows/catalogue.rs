//! The flows that come with flowact, as a whole.

use std::{fs, path::Path};

use flowact::json;

use crate::support::builder;

#[tokio::test]
async fn every_flow_of_the_catalogue_loads_and_describes_itself() {
    for flow in builder(&[]).start().await.unwrap().flows() {
        let is_part = flow.is_part();
        let outline = flow.outline.unwrap_or_else(|report| panic!("{}", report.message()));
        assert!(!outline.description.is_empty() && (is_part || outline.input.is_some()), "{}", flow.name);
    }
}

#[tokio::test]
async fn the_published_schema_is_current_and_accepts_the_catalogue() {
    let (root, schema) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), builder(&[]).start().await.unwrap().flow_file_schema());
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(!validator.is_valid(&json!({"kind": "sequential", "steps": [{"kind": "chat", "promt": "hi"}]})));
    for file in fs::read_dir(root.join("flows")).unwrap().map(|entry| entry.unwrap().path()) {
        let flow: serde_json::Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        validator.validate(&flow).unwrap_or_else(|misfit| panic!("{}: {misfit}", file.display()));
    }
    // Features add kinds, and the published schema has them all.
    if cfg!(feature = "default") {
        let published: serde_json::Value =
            serde_json::from_slice(&fs::read(root.join("docs/flow.schema.json")).unwrap()).unwrap();
        assert!(published == schema, "run `flowact schema > docs/flow.schema.json`");
    }
}
