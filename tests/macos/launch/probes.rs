//! A probe that fails for a reason of its own would pass for one that was stopped.

use hedgerow_backend::checkup::Bait;
use hedgerow_testkit::ScratchHome;

#[test]
fn each_probe_succeeds_unconfined() {
    let home = ScratchHome::new();
    home.make(&["workspace/", "outside/file"]);
    let bait = Bait { folder: home.path(""), port: 0, process: std::process::id() };
    for probe in hedgerow_macos::PROBES {
        assert!((probe.attempt)(&bait).is_ok(), "{}", probe.name);
    }
}
