//! Remembering a self-check that passed, so that later launches need none.

use std::fs::{self, File};
use std::path::Path;

use hedgerow_backend::checkup::{Fallbacks, record_file};
use hedgerow_policy::{BackendName, Error, Result, write_atomically};
use serde::{Deserialize, Serialize};

use super::measurement::{Measurement, ProbeResult};

/// A check that fails is not kept, so a repair takes effect at once. One that cannot be read, or
/// is another release's, is made again.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    hedgerow: String,
    circumstances: String,
    pub(super) fallbacks: Fallbacks,
    pub(super) results: Vec<ProbeResult>,
}

impl Record {
    pub(super) fn of(measurement: &Measurement, circumstances: &str) -> Self {
        Self {
            hedgerow: env!("CARGO_PKG_VERSION").to_owned(),
            circumstances: circumstances.to_owned(),
            fallbacks: measurement.fallbacks.clone(),
            results: measurement.results.clone(),
        }
    }

    pub(super) fn recall(state: &Path, backend: BackendName, circumstances: &str) -> Option<Self> {
        let record: Self =
            serde_json::from_slice(&fs::read(record_file(state, backend)).ok()?).ok()?;
        let is_current =
            record.hedgerow == env!("CARGO_PKG_VERSION") && record.circumstances == circumstances;
        is_current.then_some(record)
    }
}

/// Records a pass, or withdraws an earlier one.
pub(super) fn remember(measurement: &Measurement, state: &Path, circumstances: &str) -> Result<()> {
    let file = record_file(state, measurement.backend);
    if measurement.is_breached {
        return match fs::remove_file(file) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::system("withdraw the result of an earlier self-check", error))
            }
            _ => Ok(()),
        };
    }
    // Without a record the next run measures again, which is slower but just as safe.
    let json = serde_json::to_vec(&Record::of(measurement, circumstances));
    let _ = json.map(|json| write_atomically(&file, &json));
    Ok(())
}

/// Makes checks take turns while the result is held, since trying a form changes what the
/// session's other runs meet. Where that cannot be had, they only repeat each other's work.
pub(super) fn take_turn(state: &Path) -> Option<File> {
    fs::create_dir_all(state).ok()?;
    let turn =
        File::options().create(true).append(true).read(true).open(state.join("self-check.lock"));
    turn.ok().filter(|turn| turn.lock().is_ok())
}
