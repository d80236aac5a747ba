//! Users' files: reading them, and the commands that take them.

mod broken;
mod check;
mod corpus;
mod daemon;
mod eksctl;
mod forms;
mod fuzz;
mod karpenter;
mod limits;
mod min_values;
mod mutation;
mod plan;
mod settings;
mod syntax;
mod unhonoured;

use std::{path::PathBuf, process::Command};

use serde_json::Value;
use spotlevel_config::{Inputs, parse_inputs};

use crate::support::process::{input, spotlevel};

fn text_of(name: &str) -> String {
    std::fs::read_to_string(input(name)).unwrap()
}

#[track_caller]
fn parsed(text: &str) -> Inputs {
    parse_inputs("in.yaml", text).unwrap()
}

/// The pool `p`. Its requirements are on line 8, and `spec` goes on line 9.
fn node_pool(requirements: &str, spec: &str) -> String {
    format!(
        "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {{name: p}}
spec:
  template:
    spec:
      nodeClassRef: {{name: default}}
      requirements: [{requirements}]
  {spec}
"
    )
}

/// The node group `g`, on line 3.
fn group(fields: &str) -> String {
    format!("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nnodeGroups: [{{name: g, {fields}}}]\n")
}

#[track_caller]
fn error_of(text: &str) -> String {
    parse_inputs("in.yaml", text).unwrap_err().to_string()
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// `spotlevel COMMAND -f in.yaml`, in this folder.
    fn command_on(&self, command: &str, content: impl AsRef<[u8]>) -> Command {
        self.write("in.yaml", content);
        let mut spotlevel = spotlevel();
        spotlevel.current_dir(self.0.path()).args([command, "-f", "in.yaml"]);
        spotlevel
    }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// One field of each item of a JSON list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
