//! A probe that fails for a reason of its own would pass for one that was stopped.

use std::fs;

use hedgerow_backend::checkup::Bait;

use crate::fixture::Mac;

#[test]
fn each_probe_succeeds_unconfined() {
    let folder = Mac::new();
    let bait = Bait { folder: folder.home.clone(), port: 0, process: std::process::id() };
    for name in ["workspace", "outside"] {
        fs::create_dir(bait.folder.join(name)).unwrap();
    }
    fs::write(bait.folder.join("outside/file"), "").unwrap();
    for probe in hedgerow_macos::PROBES {
        assert!((probe.attempt)(&bait).is_ok(), "{}", probe.name);
    }
}
