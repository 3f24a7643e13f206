//! A stored run opens, whole, in every later release. Never edit or regenerate `tests/runs/`.

use std::fs;
use std::path::{Path, PathBuf};

use gpubench::run::Run;
use serde_json::{Value, to_value};

use crate::support::assert_has;
use crate::support::command::Workspace;

fn runs_in(parent: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(parent)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

fn documents(path: PathBuf) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&fs::read(path).unwrap()).into_iter().map(Result::unwrap).collect()
}

#[test]
fn stored_runs_lose_nothing_and_give_the_same_summary() {
    let folders =
        [runs_in("tests/runs"), vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("results/quickstart")]]
            .concat();
    assert!(folders.len() > 1);
    for folder in folders {
        let run = Run::open(&folder).unwrap();
        assert_eq!([to_value(&run.manifest).unwrap()], documents(folder.join("run.json"))[..]);
        assert_eq!(to_value(&run.samples).unwrap(), Value::from(documents(folder.join("samples.jsonl"))));
        assert_eq!([to_value(run.summary()).unwrap()], documents(folder.join("summary.json"))[..]);
    }
}

#[test]
fn a_newer_format_is_refused() {
    let workspace = Workspace::new();
    fs::write(workspace.path("run.json"), r#"{"format": 2}"#).unwrap();
    assert_has(&Run::open(&workspace.path("")).unwrap_err().to_string(), &["format 2", "newer gpubench"]);
}
