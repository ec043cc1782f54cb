//! The self-check in front of the real launch code, with a `sandbox-exec` that enforces nothing.

use hedgerow_backend::{Backend as _, Description, GuaranteeKind, Request};
use hedgerow_macos::StandIn;
use hedgerow_policy::{BackendName, DenialLog, Sources};
use hedgerow_testkit::Isolation;

use super::checker::Checker;
use super::measurement::Outcome;

#[test]
fn the_self_check_refuses_a_sandbox_exec_that_enforces_nothing() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let (home, stand_in) = (tempfile::tempdir().unwrap(), StandIn::new().unwrap());
        let mut sources = Sources::new(home.path());
        sources.environment = [("HOME".into(), home.path().into())].into();
        let description = Description {
            program: "touch".into(),
            arguments: vec!["ran".into()],
            ..Description::new(sources.resolve().unwrap())
        };
        let request = || Request::new(description.clone(), DenialLog::default(), None);
        let seatbelt = stand_in.backend();
        let checker = Checker {
            checked: &seatbelt,
            program: std::env::current_exe().unwrap(),
            backend: BackendName::Seatbelt,
            environment: sources.environment.clone(),
        };

        let refusal = checker.launch_checked(request(), "24G90").err().unwrap();
        assert!(refusal.reason().contains("the seatbelt back end confines nothing"), "{refusal}");
        assert!(!home.path().join("ran").exists());

        // Clean-up is Hedgerow's own work, and so the one thing that still holds.
        for probe in checker.measure().unwrap().results {
            let holds = probe.guarantee == GuaranteeKind::ProcessTree;
            assert_eq!(probe.outcome == Outcome::Stopped, holds, "{}", probe.name);
        }
        seatbelt.launch(request(), &Default::default()).unwrap().tree.wait().unwrap();
        assert!(home.path().join("ran").exists());
    });
}
