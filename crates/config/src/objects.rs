//! Sorts the objects in a set of files by kind, and hands each to its reader.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use itertools::Itertools;
use spotlevel_core::model::{Change, PoolObjectKey, PoolObjectKind};

use super::{
    ConfigError, Inputs, eksctl,
    error::{Place, Problem},
    karpenter::{self, ClassSubnets},
    pools::Definitions,
    sources,
    yaml::{self, Documents, Field, Node, Value},
};
use crate::kubernetes::ManifestReader;

#[derive(Default)]
pub struct ObjectReader {
    /// Without one, only pools and classes are read.
    manifests: Option<ManifestReader>,
    definitions: Definitions,
    objects: Vec<Change>,
    warnings: Vec<String>,
}

impl ObjectReader {
    pub fn with_workloads() -> Self {
        Self { manifests: Some(ManifestReader::default()), ..Self::default() }
    }

    pub fn read(&mut self, name: &str, text: &str) -> Result<(), ConfigError> {
        let text = yaml::prepare(text);
        let mut file =
            OpenFile { name: name.into(), is_empty: true, skipped_kinds: BTreeSet::new(), reader: self };
        file.documents(Documents::new(&text)).map_err(|problem| problem.in_text(name, &text))?;
        if file.is_empty {
            self.warnings.push(format!("{name}: holds no object"));
        } else if !file.skipped_kinds.is_empty() {
            let kinds = file.skipped_kinds.iter().join(", ");
            self.warnings.push(format!("{name}: skipped the kinds that are not used here: {kinds}"));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Inputs, ConfigError> {
        let objects = self.manifests.unwrap_or_default().finish(self.objects);
        let objects = objects.map_err(|message| ConfigError::at("a LimitRange or RuntimeClass", message))?;
        let mut inputs = Inputs { objects, warnings: self.warnings, ..Inputs::default() };
        self.definitions.link(&mut inputs)?;
        Ok(inputs)
    }
}

struct OpenFile<'a> {
    name: Arc<str>,
    is_empty: bool,
    skipped_kinds: BTreeSet<String>,
    reader: &'a mut ObjectReader,
}

impl OpenFile<'_> {
    fn documents(&mut self, mut documents: Documents<'_>) -> Result<(), Problem> {
        while let Some(document) = documents.next_document()? {
            self.object(&document)?;
        }
        Ok(())
    }

    fn object(&mut self, node: &Node) -> Result<(), Problem> {
        let text = |key| node.get(key).and_then(Node::text).map(|it| it.verbatim()).unwrap_or_default();
        let (version, kind) = (text("apiVersion"), text("kind"));
        if let Some(problem) = yaml::joined_objects(node.entries()) {
            return Err(problem);
        }
        let list = if kind.ends_with("List") { node.get("items").unwrap_or(node) } else { node };
        if let Value::List(items) = &list.value {
            return items.iter().try_for_each(|item| self.object(item));
        }
        self.is_empty = false;
        if let Some(problem) = yaml::lost_indentation(node.entries()).filter(|_| !kind.is_empty()) {
            return Err(problem);
        }
        let place = self.place(node.line);
        let refuse = |message: String| Err(Problem::new(node.line, message));
        match (version.split('/').next().unwrap_or_default(), &*kind) {
            ("karpenter.sh", "NodePool") => {
                let mut pool = self.fields(node, karpenter::node_pool)?;
                pool.manifest = Arc::new(node.to_manifest().0);
                self.reader.definitions.node_pools.push((place, pool));
            }
            ("karpenter.k8s.aws", "EC2NodeClass") => {
                let class = self.fields(node, karpenter::node_class)?;
                self.reader.definitions.classes.push((place, class));
                self.note_subnets(PoolObjectKind::Ec2NodeClass, node);
            }
            ("eks.amazonaws.com", "NodeClass") => self.note_subnets(PoolObjectKind::AutoModeClass, node),
            ("eksctl.io", "ClusterConfig") => {
                let cluster = self.fields(node, eksctl::cluster_config)?;
                self.reader.definitions.clusters.push((place, cluster));
            }
            ("karpenter.sh", "NodeOverlay") => {
                let overlay = self.fields(node, karpenter::node_overlay)?;
                self.reader.definitions.overlays.insert(overlay.name.clone(), overlay);
            }
            ("karpenter.sh", "NodeClaim") => self.skip(&kind),
            ("karpenter.sh" | "karpenter.k8s.aws", "Provisioner" | "AWSNodeTemplate") => {
                return refuse(format!(
                    "{kind} is from before v1beta1; convert it to a NodePool and an EC2NodeClass"
                ));
            }
            ("karpenter.sh" | "karpenter.k8s.aws" | "eksctl.io", "") => {
                return refuse(format!("kind is missing; {HEADINGS}"));
            }
            // To skip a pool over a slip in its heading would be to drop it from a running daemon.
            ("karpenter.sh" | "karpenter.k8s.aws" | "eksctl.io", _) if !kind.ends_with("List") => {
                return refuse(format!("`{kind}` is not a kind of {version}; {HEADINGS}"));
            }
            (_, "NodePool" | "EC2NodeClass") => {
                return refuse(format!("`{version}` is not the apiVersion of {kind}; {HEADINGS}"));
            }
            (_, "") => self.not_an_object(node)?,
            _ => self.manifest(node, &kind)?,
        }
        Ok(())
    }

    fn not_an_object(&mut self, node: &Node) -> Result<(), Problem> {
        if node.text().is_some() || node.get("apiVersion").and(node.get("spec")).is_some() {
            return Err(Problem::new(
                node.line,
                "this is not a Kubernetes object; start it with apiVersion and kind",
            ));
        }
        self.reader.warnings.push(format!("{}: skipped, since it has no kind", self.place(node.line)));
        Ok(())
    }

    fn manifest(&mut self, node: &Node, kind: &str) -> Result<(), Problem> {
        let changes = match &mut self.reader.manifests {
            None => None,
            Some(manifests) => {
                let (json, unfilled) = node.to_manifest();
                match (manifests.read(json), unfilled) {
                    (Ok(None), _) => None,
                    (_, Some(problem)) => return Err(problem),
                    (read, None) => read.map_err(|message| Problem::new(node.line, message))?,
                }
            }
        };
        match changes {
            Some(changes) => self.reader.objects.extend(changes),
            None => self.skip(kind),
        }
        Ok(())
    }

    fn fields<T>(&mut self, node: &Node, read: fn(&Field<'_>) -> Result<T, Problem>) -> Result<T, Problem> {
        // A workload is read as kubectl reads it, where the last of two keys wins. Here the first may protect.
        if let Some(problem) = yaml::repeated_key(node) {
            return Err(problem);
        }
        let (value, warnings) = yaml::read_fields(node, read)?;
        self.reader.warnings.extend(warnings.into_iter().map(|it| it.in_file(&self.name).to_string()));
        Ok(value)
    }

    fn note_subnets(&mut self, kind: PoolObjectKind, class: &Node) {
        let (class, _) = class.to_manifest();
        let key = PoolObjectKey { kind, name: class["metadata"]["name"].as_str().unwrap_or_default().into() };
        self.reader.definitions.subnets.insert(key, ClassSubnets::of(&class));
    }

    fn skip(&mut self, kind: &str) {
        self.skipped_kinds.insert(kind.to_owned());
    }

    fn place(&self, line: u32) -> Place {
        Place { file: self.name.clone(), line: Some(line) }
    }
}

const HEADINGS: &str = "use NodePool with karpenter.sh/v1, EC2NodeClass with karpenter.k8s.aws/v1, or ClusterConfig with eksctl.io/v1alpha5";

/// Each path is a file, a folder or `-`.
pub fn read_inputs(paths: &[PathBuf]) -> Result<Inputs, ConfigError> {
    let mut reader = ObjectReader::with_workloads();
    for file in sources::files_under(paths)? {
        let source = sources::Source::open(&file)?;
        reader.read(&source.name, &source.text)?;
    }
    reader.finish()
}

/// As [`read_inputs`], for text that is already in memory. `name` is for messages.
pub fn parse_inputs(name: &str, text: &str) -> Result<Inputs, ConfigError> {
    let mut reader = ObjectReader::with_workloads();
    reader.read(name, text)?;
    reader.finish()
}
