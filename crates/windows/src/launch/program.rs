//! Finding a program as `cmd.exe` would, and saying how to start it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_backend::Description;
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{BackendName, Error, ErrorKind, Result};

use crate::command_line;
use crate::plan::environment::{DEFAULT_EXTENSIONS, Environment};
use crate::plumbing::failed;
use crate::runner::protocol::Invocation;
use crate::win32::{short_path, system, units, verbatim};

/// The longest path that works without a prefix, and the longest current folder.
const LONGEST_PLAIN_PATH: usize = 258;

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

fn is_script(path: &Path) -> bool {
    has_extension(path, &["cmd", "bat"])
}

/// Store apps, and their aliases, do not start under a restricted token.
fn is_store_folder(folder: &Path) -> bool {
    folder.iter().any(|name| name.eq_ignore_ascii_case("WindowsApps"))
}

/// A bare name is looked for on `PATH` alone, as a file of the workspace must not stand in.
pub(super) fn find(program: &OsStr, environment: &Environment, folder: &Path) -> Result<PathBuf> {
    let extensions =
        environment.get("PATHEXT").map_or(DEFAULT_EXTENSIONS.into(), OsStr::to_string_lossy);
    let in_folder = |folder: &Path| {
        // This drops trailing dots and spaces, behind which a script could pass for a program.
        let plain = std::path::absolute(folder.join(program)).ok()?;
        let completed =
            extensions.split(';').filter(|extension| extension.starts_with('.')).map(|extension| {
                let mut name = plain.clone().into_os_string();
                name.push(extension.trim().to_ascii_lowercase());
                PathBuf::from(name)
            });
        let exact = plain.extension().map(|_| plain.clone());
        exact.into_iter().chain(completed).find(|candidate| candidate.is_file())
    };
    let name = printable(&program.to_string_lossy());
    let is_bare = Path::new(program).file_name() == Some(program);
    let (store, folders): (Vec<_>, Vec<_>) = match is_bare {
        true => environment.search_path().into_iter().partition(|folder| is_store_folder(folder)),
        false => (Vec::new(), vec![folder.to_owned()]),
    };
    let found = folders.iter().find_map(|folder| in_folder(folder));
    let found =
        found.or_else(|| Some(folder.join(program)).filter(|path| !is_bare && path.exists()));
    match found {
        Some(found) if is_script(&found) || has_extension(&found, &["exe", "com"]) => Ok(found),
        Some(found) => Err(Error::new(
            ErrorKind::NotExecutable,
            format!("{} is not a program", shown(&found)),
            "name its interpreter first, as in `powershell -File script.ps1`",
        )),
        None => {
            let alias = |folder: &PathBuf| {
                folder.join(program).with_extension("exe").symlink_metadata().is_ok()
            };
            let remedy = if store.iter().any(alias) {
                "the Microsoft Store's version cannot start confined: install the ordinary one"
                    .to_owned()
            } else if is_bare && in_folder(folder).is_some() {
                format!(r"write .\{name} to run the one in this folder")
            } else {
                "check the name and PATH; for what is built into a shell, use `cmd /c`".to_owned()
            };
            Err(Error::new(ErrorKind::NotFound, format!("{name}: command not found"), remedy))
        }
    }
}

/// How to start the described program. `breaks_msys` is the back end, if it is one that does.
pub(crate) fn described(
    description: &Description,
    mut environment: Environment,
    breaks_msys: Option<BackendName>,
) -> Result<Invocation> {
    let found = find(&description.program, &environment, &description.current_dir)?;
    if found.file_name().is_some_and(|name| name.eq_ignore_ascii_case("powershell.exe")) {
        environment.leave_out_newer_modules();
    }
    breaks_msys.map_or(Ok(()), |backend| refuse_msys(&found, backend))?;
    let plain = invocation(&found, &description.arguments, &environment, &description.current_dir)?;
    Ok(Invocation { allowance: super::budget::allowance(description), ..plain })
}

/// MSYS2 and Cygwin grant their signal pipe and shared memory to the user alone. So their programs
/// die as they start, unless that user is a sandbox account.
fn refuse_msys(program: &Path, backend: BackendName) -> Result<()> {
    // Git's `bin\bash.exe` only starts the real one.
    let real = program.parent().filter(|folder| folder.ends_with("bin")).and_then(|folder| {
        Some(folder.with_file_name("usr").join("bin").join(program.file_name()?))
    });
    if !imports_msys(program) && !real.is_some_and(|real| imports_msys(&real)) {
        return Ok(());
    }
    Err(Error::refused(
        format!(
            "{} is an MSYS or Cygwin program, and those cannot create their pipes and shared memory under the {backend} back end",
            shown(program)
        ),
        "run `hedgerow setup` and use the elevated back end, or use PowerShell or cmd",
    ))
}

/// Such a program lies beside its runtime, so no other has to be read.
fn imports_msys(program: &Path) -> bool {
    ["msys-2.0.dll", "cygwin1.dll"].iter().any(|runtime| {
        let names_it =
            |image: Vec<u8>| image.windows(runtime.len()).any(|it| it == runtime.as_bytes());
        program.with_file_name(runtime).is_file() && std::fs::read(program).is_ok_and(names_it)
    })
}

/// `path` in a form that works as a current folder, and in `cmd.exe`.
fn plain(path: &Path) -> Result<Vec<u16>> {
    let fits = |path: &Path| {
        let units = units(dunce::simplified(path));
        (units.len() <= LONGEST_PLAIN_PATH).then_some(units)
    };
    fits(path).or_else(|| fits(&short_path(path).ok()?)).ok_or_else(|| {
        Error::refused(
            format!(
                "Windows starts nothing in, and no script from, a path as long as {}",
                shown(path)
            ),
            "start in a folder higher up",
        )
    })
}

pub(crate) fn invocation(
    program: &Path,
    arguments: &[OsString],
    environment: &Environment,
    folder: &Path,
) -> Result<Invocation> {
    let arguments: Vec<Vec<u16>> = arguments.iter().map(units).collect();
    let (application, line) = if is_script(program) {
        let system = system::known_folder(system::SYSTEM).map_err(failed("find cmd.exe"))?;
        (units(system.join("cmd.exe")), command_line::for_script(&plain(program)?, &arguments)?)
    } else {
        let is_long = units(program).len() > LONGEST_PLAIN_PATH;
        let application = if is_long { units(verbatim(program)) } else { units(program) };
        (application, command_line::for_program(&units(program), &arguments)?)
    };
    let variables = environment.iter().map(|(name, value)| [units(name), units(value)]);
    let environment = command_line::environment_block(variables)?;
    Ok(Invocation {
        application,
        line,
        environment,
        directory: plain(folder)?,
        allowance: Default::default(),
    })
}

/// For one of Hedgerow's helpers, which gets none of the caller's variables.
pub(crate) fn helper_invocation(program: &Path, arguments: &[OsString]) -> Result<Invocation> {
    let windows = system::known_folder(system::WINDOWS).map_err(failed("find Windows"))?;
    // Windows spells some of its own folders with the drive's variable.
    let drive = windows.iter().next().unwrap_or_default();
    let variables = [("SystemDrive", drive), ("SystemRoot", windows.as_os_str())];
    invocation(program, arguments, &variables.into_iter().collect(), &windows)
}

/// Why Windows would not start what `invocation` names.
pub(crate) fn unstartable(invocation: &Invocation, error: io::Error) -> Error {
    let remedy = match error.raw_os_error() {
        Some(5) => {
            "let the sandbox read it with --read; after `hedgerow setup`, `hedgerow doctor` shows how far reading has been granted"
        }
        Some(193 | 216) => "check that it is a program for this kind of machine",
        Some(740) => "it asks for an administrator, which a confined command never is",
        Some(225 | 1260 | 4551) => "antivirus or policy forbids it: ask your administrator",
        _ => return Error::system("start the command", error),
    };
    let program = printable(&String::from_utf16_lossy(&invocation.application));
    Error::new(ErrorKind::NotExecutable, format!("cannot execute {program}: {error}"), remedy)
}
