//! `hedgerow-runner.exe`: starts a command as a sandbox account, for `hedgerow.exe`.

use std::io::{self, Write};
use std::process::ExitCode;

const FAILED: u8 = 125;

fn main() -> ExitCode {
    #[cfg(windows)]
    let Err(error) = hedgerow::setup::serve_as_runner() else { return ExitCode::SUCCESS };
    #[cfg(not(windows))]
    let error = "only Windows needs this program";
    let _ = writeln!(io::stderr(), "hedgerow-runner: {error}");
    FAILED.into()
}
