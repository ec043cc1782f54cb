//! Other sandboxes' settings as a layer of Hedgerow's.
//!
//! The result is never wider than the file. A permission that Hedgerow cannot give is a notice.
//! So is a restriction that it keeps by withholding more, and any other is an error.

pub(crate) mod claude;
mod codex;
mod codex_environment;
mod codex_files;
mod codex_network;
mod codex_request;
mod patterns;
mod secrets;
mod srt;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use hedgerow::settings::{
    Folders, PatternSearch, Settings, expand_path, read_settings_text, real_path,
};
use hedgerow::text::{printable, shown};
use hedgerow::{Error, Mode, PolicyBuilder, Result};

/// Adds Codex's `config.toml` to `builder`.
pub(crate) fn codex(file: &Path, builder: &mut PolicyBuilder) -> Result<()> {
    add(file, builder, codex::translate)
}

/// The settings that stand for the sandbox in a `request` to Codex's execution server.
pub(crate) fn codex_request(
    name: &str,
    request: &serde_json::Value,
    builder: &mut PolicyBuilder,
) -> Result<Settings> {
    let mut import = Import::new(name.as_ref(), builder)?;
    codex_request::translate(request, &mut import)?;
    // Here the user's own hosts would be reached without that limit.
    import.unfiltered.take().map_or(Ok(()), Err)?;
    for notice in import.notices {
        builder.notice(notice);
    }
    Ok(import.settings)
}

/// Adds sandbox-runtime's JSON, or Claude Code's with a `sandbox` block, to `builder`.
pub(crate) fn srt(file: &Path, builder: &mut PolicyBuilder) -> Result<()> {
    add(file, builder, srt::translate)
}

fn add(
    file: &Path,
    builder: &mut PolicyBuilder,
    translate: fn(&str, &mut Import) -> Result<()>,
) -> Result<()> {
    let text = read_settings_text(file)?.ok_or_else(|| {
        Error::settings(format!("{} does not exist", shown(file)), "check the path")
    })?;
    let mut import = Import::new(file, builder)?;
    translate(&text, &mut import)?;
    if import.settings.mode == Some(Mode::DangerFullAccess) {
        import.tell(
            "danger-full-access lifts every default limit, so commands can read your credentials",
        );
    }
    builder.import(file.to_string_lossy(), import.settings);
    for notice in import.notices {
        builder.notice(notice);
    }
    builder.imported_from(file);
    Ok(())
}

/// One file on its way to becoming settings.
struct Import<'a> {
    file: &'a Path,
    workspace: PathBuf,
    folders: Folders,
    settings: Settings,
    notices: Vec<String>,
    patterns: RefCell<PatternSearch>,
    /// A limit on requests that Hedgerow cannot keep, so that none of the file's hosts is allowed.
    unfiltered: Option<Error>,
}

impl<'a> Import<'a> {
    fn new(file: &'a Path, builder: &PolicyBuilder) -> Result<Self> {
        Ok(Self {
            file,
            workspace: builder.workspace()?,
            folders: Folders::of_this_process()?,
            settings: Settings::default(),
            notices: Vec::new(),
            patterns: RefCell::default(),
            unfiltered: None,
        })
    }

    /// The absolute path that `as_written` means. Its links stay, for the policy to judge.
    fn path(&self, as_written: &str) -> Result<PathBuf> {
        self.path_from(&self.workspace, as_written)
    }

    fn path_from(&self, folder: &Path, as_written: &str) -> Result<PathBuf> {
        let path = expand_path(as_written.as_ref(), true, &self.folders);
        Ok(folder.join(path.map_err(|error| self.locate(error))?).components().collect())
    }

    /// Makes `roots` all that is writable: the workspace is only if one of them holds it.
    fn write_only(&mut self, mut roots: Vec<PathBuf>) {
        // A link, which a command could have planted, is for the policy to judge as a root.
        let holds_workspace = roots.iter().any(|root| {
            is_within(&self.workspace, root) && !root.ancestors().any(Path::is_symlink)
        });
        self.settings.mode =
            Some(if holds_workspace { Mode::WorkspaceWrite } else { Mode::ReadOnly });
        // Left to the mode, which does not open a home folder for being the current one.
        roots.retain(|root| *root != self.workspace);
        self.settings.writable_roots = roots;
    }

    fn allow_host(&mut self, host: &str) {
        match host.parse() {
            Ok(_) if self.unfiltered.is_some() => {}
            Ok(rule) => self.settings.network.allow.push(rule),
            Err(error) => self.cannot_give(format_args!("the host {host:?}"), error.remedy()),
        }
    }

    fn deny_host(&mut self, host: &str) -> Result<()> {
        let rule = host.parse().map_err(|error| self.locate(error))?;
        self.settings.network.deny.push(rule);
        Ok(())
    }

    /// Keeps a `limit` on requests by allowing none. Must come before any host is allowed.
    fn withhold_hosts(&mut self, limit: impl Display, remedy: &str) {
        self.cannot_give(format_args!("its hosts, as {limit} cannot be enforced"), remedy);
        self.unfiltered = Some(self.cannot_honour(limit, remedy));
    }

    /// The other tool ignores these too. But one that reads like a limit may be a newer version's.
    fn set_aside(&mut self, table: &str, unknown: &UnknownKeys) -> Result<()> {
        const LIMITING: [&str; 12] = [
            "deny", "denied", "block", "limit", "only", "exclude", "protect", "hid", "restrict",
            "forbid", "disable", "strict",
        ];
        let is_comment = |key: &str| key.starts_with(['_', '$', '/', '#']);
        for (key, value) in unknown.iter().filter(|(key, _)| !is_comment(key)) {
            if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
                continue;
            }
            // `allowSomething = false` limits too, but Hedgerow gives nothing unasked.
            if *value != false && LIMITING.iter().any(|word| key.to_lowercase().contains(word)) {
                let cause = format_args!("unknown key `{key}` in `{table}`");
                return Err(self.invalid(cause, "correct or remove it, as it may be a limit"));
            }
            self.tell(format_args!("ignoring the unknown key `{key}` in `{table}`"));
        }
        Ok(())
    }

    fn cannot_give(&mut self, permission: impl Display, remedy: &str) {
        self.tell(format_args!("not granting {permission}: {remedy}"));
    }

    fn tell(&mut self, what: impl Display) {
        self.notices.push(printable(&format!("{}: {what}", self.file.display())));
    }

    fn cannot_honour(&self, restriction: impl Display, remedy: &str) -> Error {
        self.locate(Error::refused(printable(&format!("cannot enforce {restriction}")), remedy))
    }

    fn invalid(&self, cause: impl Display, remedy: &str) -> Error {
        self.locate(Error::settings(printable(&cause.to_string()), remedy))
    }

    fn locate(&self, error: Error) -> Error {
        error.within(&shown(self.file))
    }
}

/// The keys of a table that no field took.
type UnknownKeys = BTreeMap<String, serde_json::Value>;

fn is_within(path: &Path, folder: &Path) -> bool {
    real_path(path).starts_with(real_path(folder))
}

/// What both formats' "local binding" gives beyond what every command has.
const LOCAL_BINDING: &str = "a command's own servers work, but the host's ports need \
    --host-port, and reaching its servers from the host needs --publish";
const ALL_SOCKETS: &str = "name each socket with --allow-socket";
