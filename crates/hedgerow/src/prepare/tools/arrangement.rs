//! Choosing a shadow or a stand-in for each row of the table.
//!
//! Most of the folders are absent, so they are looked up in listings that cost one look each.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hedgerow_backend::Description;
use hedgerow_policy::{Access, Entry, Listing, Policy, Variables};

use super::places::{Places, XDG_CACHE};
use super::signs::Signs;
use super::stand_in::StandIn;
use super::table::{TOOLS, UNLISTED};
use super::tool::{Moved, Sharing, Tool};

/// Which folders the back end can shadow.
#[derive(Clone, Copy)]
pub(crate) enum Shadowing<'a> {
    None,
    AllBut(&'a [PathBuf]),
}

struct Arrangement<'a> {
    description: &'a mut Description,
    policy: &'a Policy,
    places: Places<'a>,
    shadowing: Shadowing<'a>,
    stand_ins: &'a mut Vec<StandIn>,
    signs: Signs,
    home: Listing,
    /// The workspace's cache folder.
    cache: Listing,
}

pub(super) fn arrange(
    description: &mut Description,
    variables: &Variables,
    shadowing: Shadowing,
    stand_ins: &mut Vec<StandIn>,
) {
    let policy = &*Arc::clone(&description.policy);
    let mut arrangement = Arrangement {
        signs: Signs::new(description),
        places: Places::new(&policy.folders.home, variables),
        home: Listing::of(&policy.folders.home),
        cache: Listing::of(&policy.cache),
        description,
        policy,
        shadowing,
        stand_ins,
    };
    for tool in TOOLS.iter().filter(|tool| !is_chosen(policy, tool.variable)) {
        if !arrangement.stand_ins.iter().any(|earlier| std::ptr::eq(earlier.tool, tool)) {
            arrangement.add(tool);
        }
    }
}

impl Arrangement<'_> {
    fn add(&mut self, tool: &'static Tool) {
        let named = self.policy.workspace.join(tool.real_folder(&self.places));
        let (real, entry) = self.home.find(&named);
        let (has_only_hedgerow, unlisted) = self.look_into(tool, &named, &real);
        let can_shadow =
            matches!(tool.sharing, Sharing::Nobody | Sharing::ManyTools) && !has_only_hedgerow;
        let parts = tool.written.iter().map(|part| self.home.find(&named.join(part)));
        let whole = tool.written.is_empty().then(|| (real.clone(), entry));
        let parts: Vec<_> = parts.chain(whole).collect();
        let is_shadowed = can_shadow
            && parts.iter().fold(true, |all, (part, entry)| self.shadow(part, *entry) & all);
        // The workspace's own is meant, unless the user's can take its place.
        let is_writable =
            tool.variable != XDG_CACHE && self.policy.paths.access(&real) == Access::Write;
        if entry == Entry::Folder && !real.starts_with(self.places.home) {
            self.description.also_visible.push(real.clone());
        }
        let names_another = tool.option.is_some_and(|option| self.signs.has_word(option.as_ref()));
        for (name, value) in tool.defaults.iter().filter(|_| !is_writable && !names_another) {
            if self.places.variable(name).is_none() {
                self.provide(name, value);
            }
        }

        if is_shadowed {
            let changed = self.signs.bare_use(tool, &real);
            let own = changed
                .into_iter()
                .flat_map(|time| parts.iter().map(move |(part, _)| (part.clone(), time)));
            let unlisted = unlisted.iter().map(|name| (real.join(name), None));
            self.description.to_catch_up.extend(own.chain(unlisted));
        }
        if is_shadowed || is_writable {
            let is_carried_off = self.stand_ins.iter().any(|moved| {
                moved.tool.sharing == Sharing::ManyTools && real.starts_with(&moved.real)
            });
            let is_pinned = tool.is_pinned && (tool.moved != Moved::IfUsed || self.is_used(tool));
            if is_pinned || is_carried_off {
                self.provide(tool.variable, named.components().as_path());
                tool.aliases.iter().for_each(|name| self.provide(name, &named));
            }
        } else if self.needs_stand_in(tool, &real, entry) {
            let exists = parts.iter().any(|(_, entry)| *entry == Entry::Folder);
            let is_due = tool.treatment.is_some()
                && !has_only_hedgerow
                && (exists || self.has_stand_in(tool))
                && self.is_used(tool);
            self.point(tool, &named, exists);
            let own = PathBuf::from(tool.stand_in);
            let unlisted = unlisted.iter().map(|name| StandIn {
                tool: &UNLISTED,
                real: real.join(name),
                named: named.join(name),
                own: own.join(name),
                is_due: true,
            });
            let unlisted: Vec<_> = unlisted.collect();
            self.stand_ins.push(StandIn { tool, real, named, own, is_due });
            self.stand_ins.extend(unlisted);
        }
    }

    /// Of a folder that many tools share: whether it holds nothing but Hedgerow's, and those of
    /// its folders that the command line names and the table does not.
    ///
    /// With nothing to show, an empty stand-in is as good as a shadow, and quicker.
    fn look_into(&self, tool: &Tool, named: &Path, real: &Path) -> (bool, Vec<OsString>) {
        if tool.sharing != Sharing::ManyTools {
            return (false, Vec::new());
        }
        let listing = self.home.enter(named, usize::MAX);
        let mut others = listing.names().filter(|name| *name != "hedgerow").peekable();
        let has_only_hedgerow = others.peek().is_none();
        let is_unlisted = |name: &&OsStr| {
            let is_its = |tool: &Tool| {
                tool.real_folder(&self.places).starts_with(named.join(name))
                    || (tool.variable != XDG_CACHE && *name == tool.stand_in)
            };
            // A copy would carry a credential's drafts along.
            self.signs.has_word(name)
                && listing.find(name.as_ref()) == (real.join(name), Entry::Folder)
                && !self.policy.paths.guards_below(&real.join(name))
                && self.policy.paths.closest(&real.join(name)).is_none()
                && !TOOLS.iter().any(is_its)
        };
        (has_only_hedgerow, others.filter(is_unlisted).map(OsStr::to_owned).collect())
    }

    /// Has `folder` shadowed if it can be, and says whether the command will be able to write there.
    fn shadow(&mut self, folder: &PathBuf, entry: Entry) -> bool {
        let Shadowing::AllBut(refused) = self.shadowing else { return false };
        let (rules, shadowed) = (&self.policy.paths, &mut self.description.shadowed);
        let is_free = || rules.closest(folder).is_none();
        if entry != Entry::Folder {
            return shadowed.iter().any(|other| folder.starts_with(other)) && is_free();
        }
        let is_too_wide = self.places.home.starts_with(folder)
            || ["/tmp", "/var/tmp"].iter().any(|shared| Path::new(shared).starts_with(folder))
            || ["/dev", "/proc", "/sys"].iter().any(|special| folder.starts_with(special));
        if is_too_wide || !is_free() || refused.iter().any(|refused| folder.starts_with(refused)) {
            return false;
        }
        if !shadowed.contains(folder) {
            shadowed.push(folder.clone());
        }
        true
    }

    fn needs_stand_in(&self, tool: &Tool, real: &Path, entry: Entry) -> bool {
        let Policy { paths, network, .. } = self.policy;
        match tool.moved {
            Moved::Never => false,
            Moved::Always => true,
            Moved::IfPresent => entry == Entry::Folder,
            Moved::IfAbsent => entry != Entry::Folder,
            Moved::IfPresentAndUsed => entry == Entry::Folder && self.is_used(tool),
            Moved::IfUsed => self.is_used(tool),
            Moved::UnlessItHoldsARoot => paths.below(real).all(|rule| rule.access != Access::Write),
            Moved::ToDownload => {
                entry != Entry::Folder
                    || network.open
                    || network.may_reach_hosts()
                    || !network.host_ports.is_empty()
                    || paths.access(real) == Access::Hidden
                    || self.has_stand_in(tool)
                    || !real.join("registry/src").exists()
            }
        }
    }

    /// Whether an earlier command has used the tool, perhaps through a script.
    fn has_stand_in(&self, tool: &Tool) -> bool {
        self.cache.find(tool.stand_in.as_ref()).1 != Entry::Absent
    }

    fn is_used(&self, tool: &Tool) -> bool {
        self.has_stand_in(tool) || self.signs.show(tool)
    }

    /// Sets the tool's variables so that it writes to its stand-in.
    fn point(&mut self, tool: &Tool, real: &Path, exists: bool) {
        let mut own = self.policy.cache.clone();
        own.extend(Path::new(tool.stand_in));
        tool.aliases.iter().chain([&tool.variable]).for_each(|name| self.provide(name, &own));
        // A tool may stop at a read-only shadow that is not there.
        let is_possible = |template: &str| exists || !template.contains("{real}");
        for (name, template) in tool.companions.iter().filter(|(_, it)| is_possible(it)) {
            let earlier = self.description.environment.get(OsStr::new(name));
            let value = template
                .replace("{earlier}", &earlier.cloned().unwrap_or_default().to_string_lossy())
                .replace("{own}", &own.to_string_lossy())
                .replace("{real}", &real.to_string_lossy());
            // On Unix, Java's launchers split their options at each space, and know no quotes.
            let is_option = template.contains(" -D");
            if !(is_option && [&own, real].iter().any(|it| it.to_string_lossy().contains(' '))) {
                self.provide(name, value.trim_start());
            }
        }
    }

    /// Sets `name` unless the user chose it.
    fn provide(&mut self, name: &str, value: impl Into<OsString>) {
        if !name.is_empty() && !is_chosen(self.policy, name) {
            let environment = &mut self.description.environment;
            environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
            environment.insert(name.into(), value.into());
        }
    }
}

/// npm reads a variable in any case.
fn is_chosen(policy: &Policy, name: &str) -> bool {
    policy.chosen_variables.iter().any(|chosen| chosen.eq_ignore_ascii_case(name))
}
