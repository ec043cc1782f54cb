//! A failure, and a crash, at every call of a sandbox's life.

use std::collections::HashSet;
use std::path::PathBuf;

use hedgerow_policy::{BackendName, GitAccess, Mode};

use super::oracle::{assert_follows_policy, assert_restored};
use crate::file_system::Shape;
use crate::model::Fault;
use crate::model::scene::{IN_PROFILE, Marks, Run, Scene};
use crate::plan::Plan;
use crate::security::{Ace, Descriptor, Sid};

impl Scene {
    /// Does `step` on copies of this scene, with each of its calls failing and then with a crash
    /// at each. `recover` gets every state that this leaves, once. Then `step` is done here.
    pub(super) fn at_every_fault(
        &self,
        step: impl Fn(&Self) -> bool,
        recover: impl Fn(Self, Fault),
    ) {
        let (start, mut seen) = (self.clone(), HashSet::new());
        self.world.expect(None);
        assert!(step(self), "it fails without any fault");
        let mut failures = 0;
        // A policy names hundreds of absent paths. Of each row of looks for them, only the first
        // and the last fail here, and all of them in the slow check.
        let in_vain = self.world.in_vain.take();
        let is_repetition = |call: &usize| {
            let at = in_vain.binary_search(call).ok().filter(|_| !super::is_long_form());
            let around = at.and_then(|at| in_vain.get(at.checked_sub(1)?..at + 2));
            around.is_some_and(|around| around[2] - around[0] == 2)
        };
        for call in (0..self.world.calls.get()).filter(|call| !is_repetition(call)) {
            for fault in [Fault::Failure(call), Fault::Crash(call)] {
                // A crash at a call that changes nothing leaves what a crash at the next does.
                if matches!(fault, Fault::Crash(_)) && !self.world.changing.borrow().contains(&call)
                {
                    continue;
                }
                let scene = start.clone();
                scene.world.expect(Some(fault));
                failures += usize::from(!step(&scene));
                let changes = scene.world.done.take();
                scene.world.expect(None);
                if seen.insert(changes) {
                    recover(scene, fault);
                }
            }
        }
        assert!(seen.len() > 3 && failures > 3, "{} states, {failures} failures", seen.len());
    }
}

/// What a command might leave: a plain file, a locked folder, and a protected name.
fn work(scene: &Scene, run: &Run) -> Vec<PathBuf> {
    let (command, workspace) = (scene.as_command(run), &scene.workspace);
    let own = Descriptor::only([Ace::allow(run.token.user(), crate::security::rights::ALL, 3)]);
    let mut made = vec![("made", Shape::File, None)];
    if run.plan.is_elevated {
        made.push(("locked", Shape::Folder, Some(own)));
        made.extend([("locked/file", Shape::File, None), (".claude", Shape::Folder, None)]);
    }
    for (name, shape, own) in &made {
        command.create(&workspace.join(name), *shape, own.clone()).unwrap();
    }
    made.iter().map(|(name, ..)| workspace.join(name)).collect()
}

fn survives_every_fault(backend: BackendName, marks: Marks) {
    let files = [".git/HEAD", ".git/hooks/hook", "secret/key", "secret/open/file"];
    let scene = Scene::with(backend, IN_PROFILE, marks, &files);
    let is_elevated = backend == BackendName::Elevated;
    let busy = scene.policy(|flags| {
        flags.git = Some(GitAccess::Commit);
        flags.hide.extend(is_elevated.then(|| "secret".into()));
        flags.read.extend(is_elevated.then(|| "secret/open".into()));
    });
    let quiet = scene.policy(|flags| flags.mode = Some(Mode::ReadOnly));
    let [busy, quiet] = [&busy, &quiet].map(|policy| scene.plan(policy, backend).unwrap());
    let before = scene.descriptors();

    let uninstalls = |scene: &Scene, fault| {
        scene.undo().unwrap_or_else(|error| panic!("{fault:?}: {error}"));
        assert_restored(scene, &before, fault);
    };
    let recovers = |scene: Scene, fault| {
        uninstalls(&scene.clone(), fault);
        for plan in [&quiet, &busy] {
            let run =
                scene.launch(plan.clone()).unwrap_or_else(|error| panic!("{fault:?}: {error}"));
            assert_follows_policy(&scene, &run, fault);
            let is_reported = scene.has_said(".claude") || !run.prepared.leftovers.is_empty();
            assert!(is_reported || !scene.exists(&scene.workspace.join(".claude")), "{fault:?}");
            let is_accounts = |owner: &Sid| owner.relative_id() > 2000;
            assert!(
                !scene.descriptors().values().any(|list| list.owner.iter().any(is_accounts)),
                "{fault:?}"
            );
            scene.finish(run, &[]).unwrap();
        }
        uninstalls(&scene, fault);
    };
    let lives = |scene: &Scene, plan: &Plan| {
        let Ok(run) = scene.launch(plan.clone()) else { return false };
        // A run that goes on after a failure must be as well confined as any.
        if scene.world.has_met_its_fault() {
            assert_follows_policy(scene, &run, scene.world.fault.get());
        }
        let made = work(scene, &run);
        scene.finish(run, &made).is_ok()
    };

    scene.at_every_fault(|scene| lives(scene, &busy), recovers);

    // Recovering and uninstalling can be cut short too.
    for made in scene.paths().iter().rev().filter(|path| !before.contains_key(*path)) {
        scene.world.disk.borrow_mut().detach(made);
    }
    let dying = scene.launch(busy.clone()).unwrap();
    work(&scene, &dying);
    drop(dying);
    let next_run = |scene: &Scene| {
        let run = scene.launch(quiet.clone());
        let found = run.iter().flat_map(|run| &run.prepared.leftovers);
        scene.said.borrow_mut().extend(found.map(|denial| denial.target.clone()));
        run.is_ok()
    };
    scene.clone().at_every_fault(next_run, recovers);
    scene.at_every_fault(|scene| scene.undo().is_ok(), recovers);
    assert_restored(&scene, &before, "no fault");
}

#[test]
fn unelevated() {
    survives_every_fault(BackendName::Unelevated, Marks::Present);
}

#[test]
fn unelevated_without_auto_inheritance() {
    survives_every_fault(BackendName::Unelevated, Marks::Absent);
}

#[test]
fn elevated() {
    survives_every_fault(BackendName::Elevated, Marks::Present);
    if super::is_long_form() {
        survives_every_fault(BackendName::Elevated, Marks::Absent);
    }
}
