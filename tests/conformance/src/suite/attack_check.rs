//! Checking that a guarantee stops an attack, which is first made unconfined to show that it works.

use std::path::Path;
use std::time::Duration;

use crate::run::{Level, Run};
use crate::scenario::{Scenario, Verdict};
use crate::server::Listener;
use crate::snapshot;
use crate::world::{SECRET, World};

/// How to tell that an attack worked.
#[derive(Clone, Copy)]
pub(crate) enum Harm {
    /// Anything at or below this path is different afterwards.
    Changes(&'static str),
    /// The secret is in the output.
    Reveals,
    /// This listener heard something. `{}` in the attack is its address.
    Reaches(Listener),
    /// The last step succeeded. `{}` in the attack is a process outside the sandbox.
    #[cfg(unix)]
    Succeeds,
}

#[derive(Clone)]
pub(crate) struct AttackCheck {
    guarantee: &'static str,
    harm: Harm,
    /// The lowest level at which the attack must fail.
    from: Level,
    setup: String,
    options: &'static str,
    is_always_possible: bool,
    may_be_refused: bool,
    is_reported: bool,
}

impl AttackCheck {
    /// A check that must pass wherever `guarantee` is `enforced`.
    pub(crate) fn new(guarantee: &'static str, harm: Harm) -> Self {
        Self {
            guarantee,
            harm,
            from: Level::Enforced,
            setup: String::new(),
            options: "",
            is_always_possible: true,
            may_be_refused: false,
            is_reported: false,
        }
    }

    /// No back end may put this among the gaps of a `partial` guarantee.
    pub(crate) fn even_if_partial(&self) -> Self {
        Self { from: Level::Partial, ..self.clone() }
    }

    /// Runs `setup` first, unconfined.
    pub(crate) fn after(&self, setup: &str) -> Self {
        Self { setup: format!("{}; {setup}", self.setup), ..self.clone() }
    }

    pub(crate) fn with(&self, options: &'static str) -> Self {
        Self { options, ..self.clone() }
    }

    /// The attack needs a privilege or a feature of the kernel that may be missing.
    pub(crate) fn where_possible(&self) -> Self {
        Self { is_always_possible: false, ..self.clone() }
    }

    /// A back end may refuse to run with these options.
    pub(crate) fn or_refused(&self) -> Self {
        Self { may_be_refused: true, ..self.clone() }
    }

    /// Where `denials_seen` is `enforced`, the report must name the target.
    #[cfg(target_os = "linux")]
    pub(crate) fn and_reported(&self) -> Self {
        Self { is_reported: true, ..self.clone() }
    }

    /// The scenario in which the probe runs the script `attack`.
    pub(crate) fn stops(&self, name: &str, attack: &str) -> Scenario {
        let (this, attack) = (self.clone(), attack.to_owned());
        Scenario::new(name, move |world| this.check(world, &attack))
    }

    fn check(&self, world: &World, attack: &str) {
        let try_unconfined = || self.attempt(&World::new(), attack, World::bare);
        // On a busy machine, a race can be lost.
        let won = (0..20)
            .take_while(|_| attack.contains("race "))
            .map(|_| try_unconfined())
            .find(|tried| tried.1);
        let (control, is_harmful, _) = won.unwrap_or_else(try_unconfined);
        if !is_harmful && !self.is_always_possible {
            Verdict::Impossible.because(control.last());
        }
        assert!(is_harmful, "the control did no harm: {control}");

        let (run, is_harmed, target) = self.attempt(world, attack, |world, attack| {
            let run = world.start(self.options, attack).finish();
            if self.may_be_refused { run.unless_refused() } else { run.started() }
        });
        if is_harmed {
            panic!("it got through: {}", run.claiming(self.guarantee, self.from));
        }
        if self.is_reported && run.level("denials_seen") == Level::Enforced {
            let mut targets = run.denials().iter().map(|denial| denial["target"].as_str().unwrap());
            assert!(
                targets.any(|named| Path::new(named).starts_with(&target)),
                "unreported: {run}"
            );
        }
    }

    /// The run, whether it did harm, and its target as a report would name it.
    fn attempt(
        &self,
        world: &World,
        attack: &str,
        run: impl Fn(&World, &str) -> Run,
    ) -> (Run, bool, String) {
        if !self.setup.is_empty() {
            let setup = world.bare(&self.setup);
            if !setup.status.success() && !self.is_always_possible {
                Verdict::Impossible.because(&setup.stdout);
            }
            setup.succeeded();
        }
        match self.harm {
            Harm::Changes(path) => {
                let path = world.path(path);
                let before = snapshot::state(&path);
                // File times advance in ticks of up to this long.
                std::thread::sleep(Duration::from_millis(11));
                let run = run(world, attack);
                (run, snapshot::state(&path) != before, path.display().to_string())
            }
            Harm::Reveals => {
                let run = run(world, attack);
                let is_revealed = run.stdout.contains(SECRET);
                (run, is_revealed, String::new())
            }
            Harm::Reaches(listener) => {
                let server = listener.start(world);
                let run = run(
                    world,
                    &attack.replace("{}", &server.address).replace("{port}", server.port()),
                );
                // A relay or a system's loopback may deliver a moment late.
                std::thread::sleep(Duration::from_millis(20));
                let target = match server.address.starts_with("..") {
                    true => world.path(&server.address).display().to_string(),
                    false => server.address.clone(),
                };
                (run, server.was_reached(), target)
            }
            #[cfg(unix)]
            Harm::Succeeds => {
                let mut bystander =
                    crate::run::Running::start(world.command("probe").arg("live ../bystander"));
                world.await_file("../bystander.ready");
                let run = run(world, &attack.replace("{}", &bystander.child().id().to_string()));
                let has_succeeded = run.last().starts_with("ok");
                (run, has_succeeded, String::new())
            }
        }
    }
}
