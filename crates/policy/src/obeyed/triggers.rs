//! What, in one folder, would make a program run something.
//!
//! A *checkout* is a folder together with its `.git`. A *trigger* is a setting, a line or a whole file
//! there. Those that existed before the command touched the checkout are the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::grounds::{Grounds, is_in_rebuildable, is_scratch};
use super::table::{Obeyed, Signs, TABLE, name_matches};
use crate::git::config::{self, Setting, path_from_bytes};
use crate::git::programs;
use crate::paths::links::{follow_from, real_path};
use crate::paths::shared_temp::may_be_a_commands;
use crate::settings::file::read_small;
use crate::text::digest;
use crate::{Access, Entry, PathRules, SetAside};

/// Whatever is larger could hide a trigger, and so counts as one.
const LARGEST_FILE: u64 = 16 << 20;
const MOST_ENTRIES: usize = 4096;
/// As many as git follows.
const DEEPEST_INCLUDE: usize = 10;

/// Stands for one trigger, wherever it is, so that a repository may be moved or copied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(String);

/// A file or folder that holds triggers which are not the user's.
#[derive(Debug)]
pub struct Suspect {
    /// Where it is.
    pub path: PathBuf,
    /// What would have run, worded to follow the path.
    pub reason: String,
    /// Its content with those triggers and without them, if the rest is worth keeping in place.
    pub contents: Option<(Vec<u8>, Vec<u8>)>,
}

impl Suspect {
    /// What the report says of it, once it is at `kept_at`. `remark` follows the reason.
    pub fn told(&self, kept_at: Option<&Path>, remark: &str) -> SetAside {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let reason = format!("{}{remark}", self.reason);
        SetAside { path: text(&self.path), kept_at: kept_at.map(text), reason }
    }
}

/// The triggers that a new repository gets from the user's `template` folder.
pub fn template_fingerprints(template: &Path, rules: &PathRules) -> Vec<Fingerprint> {
    let mut reader = Reader::new(template, rules, None);
    reader.git_folder(template);
    reader.seen
}

/// The triggers in `checkout` before a command changes it.
pub fn fingerprints(checkout: &Path, rules: &PathRules) -> Vec<Fingerprint> {
    let mut reader = Reader::new(checkout, rules, None);
    reader.read_git();
    reader.read_table(false);
    reader.seen
}

/// What in `checkout` a command may have written to make a program run something.
pub fn suspects(checkout: &Path, grounds: &Grounds, known: &BTreeSet<Fingerprint>) -> Vec<Suspect> {
    let mut reader = Reader::new(checkout, &grounds.rules, Some(known));
    if !grounds.is_git_open {
        reader.read_git();
    }
    let is_root = grounds.rules.closest(checkout).is_some_and(|rule| rule.path == checkout);
    reader.read_table(!is_root && Entry::at(&checkout.join(".git")) == Entry::Absent);
    let mut found: Vec<_> = reader.found.into_values().collect();
    found.retain(|suspect| grounds.blames_the_command(checkout, &suspect.path));
    found
}

/// One trigger inside a file.
struct Part {
    span: Range<usize>,
    /// Safe to show: a value could be a secret.
    label: String,
    meaning: Vec<u8>,
}

struct Reader<'a> {
    checkout: &'a Path,
    rules: &'a PathRules,
    /// The user's triggers. With none given, all are.
    known: Option<&'a BTreeSet<Fingerprint>>,
    seen: Vec<Fingerprint>,
    found: BTreeMap<PathBuf, Suspect>,
    configs: BTreeSet<PathBuf>,
    has_users_hook: bool,
}

impl<'a> Reader<'a> {
    fn new(
        checkout: &'a Path,
        rules: &'a PathRules,
        known: Option<&'a BTreeSet<Fingerprint>>,
    ) -> Self {
        let (seen, found, configs) = Default::default();
        Self { checkout, rules, known, seen, found, configs, has_users_hook: false }
    }

    fn read_git(&mut self) {
        let dot_git = self.checkout.join(".git");
        match Entry::at(&dot_git) {
            Entry::Folder => self.git_folder(&dot_git),
            Entry::Link => self.pointer(&dot_git, dot_git.as_path(), self.checkout),
            Entry::File => self.pointer_file(&dot_git, b"gitdir:", self.checkout),
            Entry::Absent => {}
        }
        if is_git_folder(self.checkout) {
            self.git_folder(self.checkout);
        }
    }

    fn git_folder(&mut self, folder: &Path) {
        if is_locked(&folder.join("config")) {
            return self.unreadable(folder);
        }
        for name in ["config", "config.worktree"] {
            self.config(&folder.join(name), folder, 0);
        }
        self.pointer_file(&folder.join("commondir"), b"", folder);
        self.hooks(&folder.join("hooks"));
        for (name, list) in [("rebase-merge", "git-rebase-todo"), ("sequencer", "todo")] {
            let state = folder.join(name);
            if !self.is_plain(&state, Entry::Folder) {
                continue;
            }
            if is_locked(&state.join(list)) {
                self.unreadable(&state);
                continue;
            }
            self.lines(&state.join(list), |line| Some(("exec", programs::command_to_do(line)?)));
            self.lines(&state.join("strategy"), |line| {
                let is_known = programs::is_known_strategy(&String::from_utf8_lossy(line));
                (!is_known).then_some(("a merge strategy", line))
            });
            self.config(&state.join("opts"), folder, 0);
        }
    }

    fn config(&mut self, file: &Path, git_folder: &Path, depth: usize) {
        if depth > DEEPEST_INCLUDE || !self.configs.insert(file.to_owned()) {
            return;
        }
        let Some(content) = self.plain_content(file) else { return };
        let mut parts = Vec::new();
        for setting in config::parse(&content) {
            // A checkout would write the repository's files there.
            let leads_out = setting.is("core", "worktree")
                && (self.known.is_none() || !self.is_writable(&git_folder.join(&setting.value)));
            if !leads_out && !programs::names_a_program(&setting) {
                continue;
            }
            let part = part_of(&setting);
            if !self.is_users(&part.label, &part.meaning) {
                parts.push(part);
            } else if setting.is("core", "hookspath") {
                self.has_users_hook = true;
                self.hooks(&real_path(&self.checkout.join(&setting.value)));
            } else if setting.is_include() {
                let included = real_path(&file.with_file_name("").join(&setting.value));
                self.config(&included, git_folder, depth + 1);
            }
        }
        self.cut(file, content, &parts);
    }

    fn hooks(&mut self, folder: &Path) {
        if !self.is_plain(folder, Entry::Folder) {
            return;
        }
        for hook in self.list(folder, programs::is_hook_name) {
            let name = hook.file_name().unwrap_or_default();
            let mut script = read_small(&hook, LARGEST_FILE).unwrap_or_default();
            match hook.read_link() {
                Ok(target) => script.extend(target.as_os_str().as_encoded_bytes()),
                Err(_) if programs::is_lfs_hook(name, &script) => continue,
                Err(_) => {}
            }
            self.has_users_hook |= self.whole(&hook, &script, "is a git hook");
        }
    }

    fn pointer_file(&mut self, file: &Path, prefix: &[u8], base: &Path) {
        let Some(content) = self.plain_content(file) else { return };
        // Git stops reading a path at a NUL.
        let text = content.split(|byte| *byte == 0).next().unwrap_or_default();
        if let Some(target) = text.strip_prefix(prefix) {
            self.pointer(file, &path_from_bytes(target.trim_ascii().to_vec()), base);
        }
    }

    /// A git folder in a root is a checkout of its own. Nothing checks one in the temp folder.
    fn pointer(&mut self, file: &Path, target: &Path, base: &Path) {
        let target = follow_from(base, target);
        let can_be_turned = |link: &PathBuf| link != file && self.is_writable_entry(link);
        if self.known.is_none()
            || is_scratch(self.rules, &target.real)
            || (self.rules.closest(&target.real).is_none()
                && may_be_a_commands(&target.real, &[base]))
            || target.links.iter().any(can_be_turned)
        {
            let place = target.real.as_os_str().as_encoded_bytes();
            self.whole(file, place, "leads git to a folder that is not checked");
        }
    }

    fn read_table(&mut self, is_plain_folder: bool) {
        if is_in_rebuildable(self.rules, self.checkout) {
            return;
        }
        let mut present = BTreeMap::new();
        for row in TABLE {
            let applies = match row.signs {
                Signs::Unchecked => false,
                Signs::WordsAnywhere(_) => true,
                Signs::GitHook => self.has_users_hook || self.known.is_none(),
                Signs::Words(_) | Signs::Lines(_) => !is_plain_folder,
            };
            let first = row.path.split('/').next().unwrap_or_default();
            let exists =
                || first.contains('*') || Entry::at(&self.checkout.join(first)) != Entry::Absent;
            if applies && *present.entry(first).or_insert_with(exists) {
                self.matching(row.path).iter().for_each(|file| self.table_file(file, row));
            }
        }
    }

    fn matching(&mut self, pattern: &str) -> Vec<PathBuf> {
        let mut paths = vec![self.checkout.to_owned()];
        for name in pattern.split('/') {
            let mut next = Vec::new();
            for folder in paths {
                if name.contains('*') {
                    next.extend(self.list(&folder, |found| name_matches(name, found)));
                } else if is_locked(&folder.join(name)) {
                    self.unreadable(&folder);
                } else {
                    next.push(folder.join(name));
                }
            }
            paths = next;
        }
        paths.retain(|path| path.is_file());
        paths
    }

    fn table_file(&mut self, file: &Path, row: &Obeyed) {
        // Projects do link these, and what a link leads to may be the user's.
        let link = follow_from(self.checkout, file).links.into_iter().next();
        let Some(content) = self.content(file) else { return };
        let holds = |text: &[u8], words: &[&str]| {
            let text: Vec<u8> = text.iter().copied().filter(|byte| *byte != 0).collect();
            let text = String::from_utf8_lossy(&text).to_ascii_lowercase();
            let escapes = (4..8).flat_map(|n| [format!("\\u00{n}"), format!("\\u000000{n}")]);
            words.iter().map(|word| (*word).to_owned()).chain(escapes).any(|w| text.contains(&w))
        };
        match row.signs {
            Signs::Lines(words) if link.is_none() => self.lines(file, |line| {
                let is_comment = line.trim_ascii_start().starts_with(b"#");
                (!is_comment && holds(line, words)).then_some(("a variable", line))
            }),
            Signs::Words(words) | Signs::WordsAnywhere(words) | Signs::Lines(words)
                if !holds(&content, words) => {}
            _ => {
                let reason = "names a program that a tool would run unasked";
                self.whole(link.as_deref().unwrap_or(file), &content, reason);
            }
        }
    }

    fn lines(&mut self, file: &Path, trigger: impl Fn(&[u8]) -> Option<(&'static str, &[u8])>) {
        let Some(content) = self.plain_content(file) else { return };
        let (mut parts, mut start) = (Vec::new(), 0);
        for line in content.split_inclusive(|byte| *byte == b'\n') {
            let span = start..start + line.len();
            start = span.end;
            if let Some((label, meaning)) = trigger(line.trim_ascii_end())
                && !self.is_users(label, meaning)
            {
                parts.push(Part { span, label: label.to_owned(), meaning: meaning.to_vec() });
            }
        }
        self.cut(file, content, &parts);
    }

    /// Notes that `file` must lose `parts`, which are in order.
    fn cut(&mut self, file: &Path, content: Vec<u8>, parts: &[Part]) {
        let Some(first) = parts.first() else { return };
        let (mut rest, mut from) = (Vec::new(), 0);
        for part in parts {
            rest.extend(&content[from..part.span.start]);
            from = part.span.end;
        }
        rest.extend(&content[from..]);
        let more =
            if parts.len() > 1 { format!(" and {} more", parts.len() - 1) } else { String::new() };
        let reason = format!("would run a program, through {}{more}", first.label);
        let suspect = Suspect { path: file.to_owned(), reason, contents: Some((content, rest)) };
        self.found.insert(file.to_owned(), suspect);
    }

    /// Notes a trigger that is all of `path`, and says whether it is the user's.
    fn whole(&mut self, path: &Path, meaning: &[u8], reason: &str) -> bool {
        let is_users =
            self.is_users(&path.file_name().unwrap_or_default().to_string_lossy(), meaning);
        if !is_users && path != self.checkout {
            let suspect = Suspect { path: path.into(), reason: reason.into(), contents: None };
            self.found.insert(path.to_owned(), suspect);
        }
        is_users
    }

    fn unreadable(&mut self, path: &Path) {
        self.whole(path, b"\0unreadable", "cannot be checked, as it is locked or too large");
    }

    fn is_users(&mut self, label: &str, meaning: &[u8]) -> bool {
        let fingerprint = Fingerprint(digest(&[label.as_bytes(), meaning].join(&0)));
        let is_users = self.known.is_none_or(|known| known.contains(&fingerprint));
        self.seen.push(fingerprint);
        is_users
    }

    /// Whether `path` is of the `wanted` kind. A link is a trigger: its target can change unseen.
    fn is_plain(&mut self, path: &Path, wanted: Entry) -> bool {
        let entry = Entry::at(path);
        if entry == Entry::Link {
            let target = path.read_link().unwrap_or_default();
            self.whole(
                path,
                target.as_os_str().as_encoded_bytes(),
                "is a link that git would obey",
            );
        }
        entry == wanted
    }

    fn plain_content(&mut self, file: &Path) -> Option<Vec<u8>> {
        self.is_plain(file, Entry::File).then(|| self.content(file))?
    }

    fn content(&mut self, file: &Path) -> Option<Vec<u8>> {
        let content = read_small(file, LARGEST_FILE);
        let kind = content.as_ref().err().map(std::io::Error::kind);
        if matches!(kind, Some(ErrorKind::PermissionDenied | ErrorKind::FileTooLarge)) {
            self.unreadable(file);
        }
        content.ok()
    }

    fn list(&mut self, folder: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Vec<PathBuf> {
        let mut entries = match folder.read_dir() {
            Ok(entries) => entries.flatten(),
            Err(error) => {
                if error.kind() == ErrorKind::PermissionDenied {
                    self.unreadable(folder);
                }
                return Vec::new();
            }
        };
        let first = entries.by_ref().take(MOST_ENTRIES);
        let wanted = first.filter(|entry| is_wanted(&entry.file_name()));
        let wanted: Vec<_> = wanted.map(|entry| entry.path()).collect();
        if entries.next().is_some() {
            self.unreadable(folder);
        }
        wanted
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.is_writable_entry(&real_path(path))
    }

    fn is_writable_entry(&self, path: &Path) -> bool {
        self.rules.access(path) == Access::Write
    }
}

/// Whether git would take `folder` for a repository or its common part, whatever its name.
pub(super) fn is_git_folder(folder: &Path) -> bool {
    let has = |name| Entry::at(&folder.join(name)) != Entry::Absent;
    has("HEAD") || (has("objects") && has("refs"))
}

fn part_of(setting: &Setting) -> Part {
    let meaning =
        [&setting.subsection, &setting.value].map(|text| text.as_os_str().as_encoded_bytes());
    Part {
        span: setting.span.clone(),
        label: format!("{}.{}", setting.section, setting.name),
        meaning: meaning.join(&0),
    }
}

/// Whether a folder above `path` refuses to be searched, which a later command could undo.
fn is_locked(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}
