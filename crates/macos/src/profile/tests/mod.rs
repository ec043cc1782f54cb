//! The emitted profile, as a model of Seatbelt reads it.

mod evaluator;
mod paths;
mod system;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hedgerow_policy::{Policy, Settings, Sources};
use tempfile::TempDir;

use self::evaluator::Sandbox;
use crate::sbpl::Tag;

const TAG: Tag = Tag(7);

/// A home folder with the workspace `ws` in it.
struct Home {
    path: PathBuf,
    _folder: TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().canonicalize().unwrap();
        std::fs::create_dir(path.join("ws")).unwrap();
        Self { path, _folder: folder }
    }

    fn policy(&self, flags: Settings) -> Policy {
        let environment = BTreeMap::from([("HOME".into(), self.path.clone().into())]);
        let sources = Sources::new(self.path.join("ws"));
        Sources { flags, environment, read_files: false, ..sources }.resolve().unwrap()
    }

    fn name(&self, relative: &str) -> String {
        self.path.join(relative).to_str().unwrap().to_owned()
    }
}

fn compile(policy: &Policy, outputs: &[PathBuf]) -> Sandbox {
    let profile = super::build(policy, &policy.paths, TAG, outputs).unwrap();
    let definitions: Vec<_> = profile.parameters().collect();
    Sandbox::compile(&profile.lines().join("\n"), &definitions, &TAG.to_string())
}

impl Sandbox {
    fn allows_on(&self, operation: &str, path: &str) -> bool {
        self.allows(operation, &[("path", path)])
    }
}
