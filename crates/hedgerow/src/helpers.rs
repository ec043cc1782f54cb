//! The two small programs that a run may need besides its command: ssh's way through the proxy,
//! and the self-check's probes. The `hedgerow` executable carries both.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use hedgerow_backend::checkup::Bait;
use hedgerow_policy::{Error, Mode, Policy, Result, Target, Use};

use crate::selfcheck::probes;

static CARRIES_HELPERS: AtomicBool = AtomicBool::new(false);

/// Makes this program carry Hedgerow's helpers, so that it needs no installed `hedgerow`
/// executable for ssh or for the self-check. Call it first in `main`.
///
/// It returns at once, unless the first argument is `tunnel` or `self-check-probes`. Then this
/// process was started as that helper, and ends when the helper is done.
pub fn carry_helpers() {
    CARRIES_HELPERS.store(true, Ordering::Relaxed);
    let mut arguments = std::env::args_os().skip(1);
    let helper = match arguments.next().unwrap_or_default().to_str() {
        Some("tunnel") => tunnel,
        Some(probes::SUBCOMMAND) => attempt_probes,
        _ => return,
    };
    let code = helper(&Vec::from_iter(arguments)).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "hedgerow: {error}");
        error.exit_code()
    });
    std::process::exit(code.into());
}

/// What a confined ssh is to start. Without the helpers here, that is an installed `hedgerow`.
pub(crate) fn tunnel_program() -> PathBuf {
    let this = CARRIES_HELPERS.load(Ordering::Relaxed).then(std::env::current_exe);
    this.and_then(io::Result::ok).unwrap_or_else(|| "hedgerow".into())
}

/// What carries the probes: this program, or else a `hedgerow` beside it or on `PATH`. The control
/// runs it unconfined, so it must be one that commands cannot change.
pub(crate) fn probing_program(policy: &Policy) -> Result<PathBuf> {
    let this = std::env::current_exe().and_then(dunce::canonicalize);
    let this = this.map_err(|error| Error::system("find this program", error))?;
    if CARRIES_HELPERS.load(Ordering::Relaxed) {
        return Ok(this);
    }
    let name = format!("hedgerow{}", std::env::consts::EXE_SUFFIX);
    let is_safe = |found: &PathBuf| {
        policy.mode == Mode::DangerFullAccess || !policy.paths.allows(Use::Modify, found)
    };
    std::iter::once(this.with_file_name(&name))
        .chain(which::which_all_global(&name).into_iter().flatten().filter(|it| it.is_absolute()))
        .filter_map(|candidate| dunce::canonicalize(candidate).ok())
        .find(is_safe)
        .ok_or_else(|| {
            Error::refused(
                format!("the self-check needs {name}, and found none that commands cannot change"),
                "install it beside this program or on PATH, outside the writable roots",
            )
        })
}

/// Joins standard input and output to a host, through the run's proxy.
fn tunnel(arguments: &[OsString]) -> Result<u8> {
    let [host, port] = arguments else {
        return Err(Error::settings("`tunnel` takes two arguments", "give it a host and a port"));
    };
    let target = Target::parse(&host.to_string_lossy(), number(port)?)?;
    let proxy = std::env::var("HTTPS_PROXY").map_err(|error| {
        Error::settings(format!("HTTPS_PROXY: {error}"), "use this inside `hedgerow run`")
    })?;
    hedgerow_proxy::tunnel(&proxy, &target, io::stdin(), io::stdout()).map_err(|error| {
        Error::system(format_args!("reach {target}"), error)
            .with_remedy(format!("`hedgerow check connect {target}` shows the rule, if any"))
    })?;
    Ok(0)
}

fn attempt_probes(arguments: &[OsString]) -> Result<u8> {
    let [folder, port, process, flags @ ..] = arguments else {
        return Err(Error::settings("only the self-check starts this", "use `hedgerow doctor`"));
    };
    let bait = Bait { folder: folder.into(), port: number(port)?, process: number(process)? };
    probes::attempt_all(&bait, flags == ["--survivor"])
        .map_err(|error| Error::system("use the probes' own workspace", error))?;
    // Some back ends look for denials only when a command fails.
    Ok(1)
}

fn number<T: FromStr>(word: &OsString) -> Result<T> {
    let parsed = word.to_str().and_then(|text| text.parse().ok());
    parsed
        .ok_or_else(|| Error::settings(format!("{word:?} is out of place"), "give a number there"))
}
