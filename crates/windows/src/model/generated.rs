//! Scenes and policies drawn at random.

use std::path::PathBuf;

use fastrand::Rng;
use hedgerow_policy::{BackendName, GitAccess, Mode, Policy, Settings};

use super::scene::{IN_PROFILE, Marks, ON_DRIVE, Scene};
use crate::security::{Ace, Effect, Sid, inherit, rights};

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", ".git", ".agents", ".mcp.json"];
const GIT_FOLDER: [&str; 5] = ["HEAD", "config", "hooks/pre-commit", "objects/ab/cd", "refs/"];

impl Scene {
    /// A workspace in the profile or on an open drive, with a neighbour, both full of anything.
    pub(super) fn generate(backend: BackendName, random: &mut Rng) -> Self {
        let workspace = random.choice([IN_PROFILE, ON_DRIVE]).unwrap();
        let scene = Self::with(backend, workspace, random.choice(Marks::BOTH).unwrap(), &[]);
        let mut folders = vec![scene.workspace.clone(), scene.workspace.with_file_name("near")];
        scene.add(&folders[1].join(""));
        for _ in 0..random.usize(5..30) {
            let name = random.choice(NAMES).unwrap();
            let path = random.choice(&folders).unwrap().join(name);
            match random.u8(..10) {
                _ if path.symlink_metadata().is_ok() => continue,
                _ if name == ".git" => {
                    GIT_FOLDER.iter().for_each(|part| scene.add(&path.join(part)));
                    continue;
                }
                0 => scene.link(&path, &scene.home.join("Documents")),
                1..5 => scene.add(&path),
                _ => {
                    scene.add(&path.join(""));
                    folders.push(path.clone());
                }
            }
            if random.u8(..4) == 0 {
                let entry = scene.generate_entry(random);
                scene.world.disk.borrow_mut().node_mut(&path).unwrap().descriptor.add(&[entry]);
            }
        }
        scene
    }

    /// What the user or some other program may have added to a list.
    fn generate_entry(&self, random: &mut Rng) -> Ace {
        let (colleague, flags) = (Sid::example(1002), random.choice([0, inherit::TREE]).unwrap());
        let conditional = Effect::Other { code: 9, body: vec![0; 16] };
        let entries = [
            Ace::allow(&self.user, rights::ALL, flags),
            Ace::allow(&Sid::USERS, rights::READ_AND_EXECUTE, flags),
            Ace::allow(&Sid::CREATOR_OWNER, rights::GENERIC_ALL, inherit::TREE | inherit::ONLY),
            Ace::allow(&colleague, rights::MODIFY, flags),
            Ace::deny(&colleague, rights::CHANGE, flags),
            Ace { effect: conditional, flags, mask: 0, sid: Sid::NOBODY },
        ];
        random.choice(entries).unwrap()
    }

    /// The workspace, its neighbour and what is in them.
    pub(super) fn nearby(&self) -> Vec<PathBuf> {
        let mut paths = self.paths();
        paths.retain(|path| path.parent().unwrap().starts_with(self.workspace.parent().unwrap()));
        paths
    }

    pub(super) fn generate_policy(&self, backend: BackendName, random: &mut Rng) -> Policy {
        let paths = self.nearby();
        let generate = |flags: &mut Settings| {
            flags.mode =
                random.choice([Mode::ReadOnly, Mode::WorkspaceWrite, Mode::WorkspaceWrite]);
            flags.git = random.choice([GitAccess::Read, GitAccess::Commit, GitAccess::Full]);
            flags.network.access = Some(random.bool());
            let mut some =
                || (0..random.usize(..3)).map(|_| random.choice(&paths).unwrap().clone()).collect();
            (flags.writable_roots, flags.protect) = (some(), some());
            if backend == BackendName::Elevated {
                (flags.hide, flags.read) = (some(), some());
            }
        };
        // The resolver refuses some, such as a root behind a link.
        self.try_policy(generate).unwrap_or_else(|_| self.generate_policy(backend, random))
    }
}
