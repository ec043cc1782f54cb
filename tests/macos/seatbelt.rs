//! The self-check in front of the real launch code, with a `sandbox-exec` that enforces nothing.

#![cfg(target_os = "linux")]

use std::sync::Arc;

use hedgerow::selfcheck::{Checker, Outcome};
use hedgerow_macos::StandIn;
use hedgerow_policy::launch::Request;
use hedgerow_policy::{Backend, DenialLog, Sources};
use hedgerow_testkit::Isolation;

#[test]
fn the_self_check_refuses_a_sandbox_exec_that_enforces_nothing() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let (home, stand_in) = (tempfile::tempdir().unwrap(), StandIn::new().unwrap());
        let mut sources = Sources::new(home.path());
        sources.environment = [("HOME".into(), home.path().into())].into();
        let request = || Request {
            policy: sources.resolve().unwrap(),
            program: "touch".into(),
            arguments: vec!["ran".into()],
            current_dir: home.path().into(),
            streams: [None, None, None],
            denials: DenialLog::default(),
            ask: None,
            progress: Arc::new(|_| {}),
            on_stop: None,
            on_change: Arc::new(|_| {}),
        };
        let checker = Checker {
            checked: |request| stand_in.launch(request),
            program: env!("CARGO_BIN_EXE_hedgerow").into(),
            backend: Backend::Seatbelt,
            environment: sources.environment.clone(),
        };

        let refusal = checker.launch_checked(request(), "24G90").err().unwrap();
        assert!(refusal.reason().contains("the seatbelt back end confines nothing"), "{refusal}");
        assert!(!home.path().join("ran").exists());

        // Clean-up is Hedgerow's own work, and so the one thing that still holds.
        for probe in checker.measure().unwrap().results {
            let holds = probe.guarantee == "process_tree";
            assert_eq!(probe.outcome == Outcome::Stopped, holds, "{}", probe.name);
        }
        stand_in.launch(request()).unwrap().tree.wait().unwrap();
        assert!(home.path().join("ran").exists());
    });
}
