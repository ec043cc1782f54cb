mod access_check;
mod audit;
mod credentials;
mod decisions;
mod faults;
mod formats;
mod grants;
mod hard_links;
mod journal;
mod logon;
mod network;
mod oracle;
mod ownership;
mod public;
mod reading;
mod session;
mod setup;
mod token;
mod uninstall;

use std::fmt::Debug;
use std::path::Path;

use fastrand::Rng;
use hedgerow_policy::{BackendName, Result};

use super::scene::{BOTH, Marks, Run, Scene};
use crate::file_system::Shape;
use crate::security::{Descriptor, rights};

/// How many generated cases a test tries. `HEDGEROW_TEST_CASES` multiplies it.
fn cases(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("HEDGEROW_TEST_CASES").map_or(1, |factor| factor.parse().unwrap())
}

/// Whether this is the slow check, which also tries what takes too long for every commit.
fn is_long_form() -> bool {
    cases(1).end > 1
}

/// Calls `test` with `count` generated scenes for each back end, and a name for each case.
fn each_scene(count: u64, test: impl Fn(Scene, BackendName, &mut Rng, &dyn Debug)) {
    for (backend, seed) in cases(count).flat_map(|seed| BOTH.map(|backend| (backend, seed))) {
        let random = &mut Rng::with_seed(seed);
        test(Scene::generate(backend, random), backend, random, &(backend, seed));
    }
}

/// Each back end, with each way of inheriting.
fn variants() -> impl Iterator<Item = (BackendName, Marks)> {
    BOTH.into_iter().flat_map(|backend| Marks::BOTH.map(|marks| (backend, marks)))
}

/// Checks that `outcome` is an error that has all of `words` in its cause or its remedy.
#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let error = outcome.err().expect("it was not refused");
    let said = format!("{} / {}", error.reason(), error.remedy());
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
}

impl Scene {
    fn descriptor(&self, path: &Path) -> Descriptor {
        self.world.disk.borrow().node(path).unwrap().descriptor.clone()
    }

    fn exists(&self, path: &Path) -> bool {
        self.world.disk.borrow().node(path).is_ok()
    }

    /// As some other program does it.
    fn edit(&self, path: &Path, change: impl FnOnce(&mut Descriptor)) {
        change(&mut self.world.disk.borrow_mut().node_mut(path).unwrap().descriptor);
    }

    fn overwrite(&self, path: &Path, content: &[u8]) {
        self.world.disk.borrow_mut().node_mut(path).unwrap().content = content.to_vec();
    }

    /// Fills `folder` with files, in folders of a thousand. They exist in the model alone.
    fn fill(&self, folder: &Path, count: usize) {
        let mut disk = self.world.disk.borrow_mut();
        for number in 0..count {
            let part = folder.join(format!("part{}", number / 1000));
            if number % 1000 == 0 {
                disk.put(&part, Shape::Folder, &self.user, None);
            }
            disk.put(&part.join(number.to_string()), Shape::File, &self.user, None);
        }
    }

    fn can_read(&self, run: &Run, path: &Path) -> bool {
        run.token.may(rights::READ_DATA, &self.descriptor(path))
    }

    fn can_write(&self, run: &Run, path: &Path) -> bool {
        run.token.may(rights::WRITE_DATA, &self.descriptor(path))
    }

    fn can_delete(&self, run: &Run, path: &Path) -> bool {
        assert!(self.exists(path), "{path:?}");
        self.world.disk.borrow().may_delete(&run.token, path)
    }
}
