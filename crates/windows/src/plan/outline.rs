//! The plan in words and SDDL, for `hedgerow plan`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Blank, Description, Outline, Step};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{BackendName, Entry, Result};

use super::departures::{NO_LOGON_SID, departures};
use super::environment::Environment;
use super::{Accounts, Grant, Kind, Plan, Principals, Restriction, ssh};
use crate::acl::journal_folder;
use crate::file_system::Identity;
use crate::security::{Ace, Descriptor, Effect, Sid, inherit, rights};
use crate::setup::enrolment::{RUNNER, Role};
use crate::setup::network::{self, Ports};

/// For a machine that is not there to ask, with made-up SIDs for the user and the accounts.
pub(crate) fn example_outline(description: &Description, backend: BackendName) -> Result<Outline> {
    let policy = &*description.policy;
    let plan =
        Plan::new(policy, &description.also_visible, backend, &ssh::paths(&policy.folders.home))?;
    let [user, group, offline, online] = [1001, 1002, 1003, 1004].map(Sid::example);
    let accounts = plan.is_elevated.then_some(Accounts { group, offline, online });
    let by_name = |path: &Path| {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(path);
        Identity { volume: 0, file: [hash, 0] }
    };
    let who = Principals { user, accounts };
    let forms = (backend, &Fallbacks::default());
    let environment = plan.environment(backend, &description.environment);
    let mut outline =
        outline(&plan, (description, environment), forms, &who, &Ports::default(), by_name)?;
    let detail = "these SIDs are examples: the real ones follow from your account and files";
    outline.steps.insert(0, Step { kind: "note", detail: detail.to_owned() });
    Ok(outline)
}

/// `identify` gives a root's identity, and `ports` are the ones that setup left open.
pub(crate) fn outline(
    plan: &Plan,
    (description, environment): (&Description, Environment),
    (backend, fallbacks): (BackendName, &Fallbacks),
    who: &Principals,
    ports: &Ports,
    identify: impl Fn(&Path) -> Identity,
) -> Result<Outline> {
    let mut writer = Writer { plan, who, steps: Vec::new() };
    let rules = writer.grants(identify);
    let account = who.accounts.as_ref().map(|accounts| writer.account(accounts, ports));
    if !plan.policy.is_unconfined() {
        writer.token(&rules, account, fallbacks);
    }
    writer.step("job", "a kill-on-close job, from the command's creation");
    writer.environment(description, &environment);
    writer.afterwards();
    let (departures, mut guarantees) = (departures(backend), plan.guarantees());
    for departure in departures.iter().filter(|departure| fallbacks.has(departure)) {
        writer.step("fallback", format!("{}: {}", departure.name, departure.proven));
    }
    fallbacks.lower(&departures, &mut guarantees);
    let environment =
        environment.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    Ok(Outline {
        backend,
        environment,
        guarantees: hedgerow_backend::settle(plan.policy, guarantees)?,
        steps: writer.steps,
    })
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    who: &'a Principals,
    steps: Vec<Step>,
}

impl Writer<'_> {
    fn step(&mut self, kind: &'static str, detail: impl Into<String>) {
        self.steps.push(Step { kind, detail: detail.into() });
    }

    /// A step for each path, and under it one for each entry. Returns the rules that have a SID.
    fn grants(&mut self, identify: impl Fn(&Path) -> Identity) -> Vec<(Sid, String)> {
        let (mut rules, mut roots) = (Vec::new(), Vec::new());
        for grant in &self.plan.grants {
            // Only a root is made before the run.
            let entry = Entry::at(&grant.path);
            if entry == Entry::Absent && grant.kind != Kind::Write {
                continue;
            }
            let (kind, condition) = heading(grant);
            self.step(kind, format!("{}{condition}", shown(&grant.path)));
            let own = grant.own_sid(&self.who.user, identify(&grant.path));
            roots.extend(
                own.clone().filter(|_| grant.kind == Kind::Write).map(|sid| (&*grant.path, sid)),
            );
            let is_folder = !matches!(entry, Entry::File | Entry::Link);
            for entry in grant.entries(self.who, &grant.sids(own.as_ref(), &roots), is_folder) {
                self.step("ace", format!("{entry}  {}", meaning(&entry, self.who)));
            }
            rules.extend(own.map(|sid| (sid, format!("{kind} {}", shown(&grant.path)))));
        }
        if !self.steps.is_empty() {
            let journal = shown(&journal_folder(&self.plan.policy.folders.state));
            self.step("journal", format!("{journal} records each entry, for `hedgerow uninstall`"));
        }
        rules
    }

    fn account<'s>(&mut self, accounts: &'s Accounts, ports: &Ports) -> &'s Sid {
        let network = &self.plan.policy.network;
        let role = Role::of(network);
        let (name, account) = (format!("{role:?}").to_lowercase(), role.sid(accounts));
        self.step("account", format!("start {RUNNER} as the {name} account, {account}"));
        if role == Role::Offline {
            for filter in network::filters(&self.who.user, account, ports, self.plan.filters) {
                self.step("filter", filter.to_string());
            }
            let wanted = network.host_ports.iter().chain(&network.publish);
            for port in wanted.filter(|&&port| !ports.contains(port)) {
                let remedy = format!("`hedgerow setup --port {port}`");
                self.step("note", format!("a run is refused until {remedy} has opened that port"));
            }
        }
        account
    }

    fn token(&mut self, rules: &[(Sid, String)], account: Option<&Sid>, fallbacks: &Fallbacks) {
        let run = Sid::synthetic(&[b"each run's own"]);
        let sids: Vec<Sid> = rules.iter().map(|(sid, _)| sid.clone()).collect();
        let restriction = Restriction::new(self.who, &sids, &run).in_forms(fallbacks, account, &[]);
        let keeps_logon = account.is_none() || fallbacks.has(&NO_LOGON_SID);
        let logon = if keeps_logon { "the logon SID and" } else { "these, without your logon SID" };
        let yours = if self.plan.is_full_access() { "you, your groups, " } else { "" };
        self.step(
            "token",
            format!("write-restricted, no privileges; restricted to {yours}{logon}:"),
        );
        for sid in &restriction.sids {
            let role = match rules.iter().find(|(rule, _)| rule == sid) {
                Some((_, rule)) => rule,
                None if *sid == Sid::EVERYONE => "Everyone",
                None if *sid == run => "this run's own objects",
                None if Some(sid) == account => "the account, for named pipes",
                None => "the session's window station and named objects",
            };
            self.step("sid", format!("{sid}  {role}"));
        }
        let default = Descriptor { protected: false, ..restriction.descriptor() };
        self.step("default-dacl", default.to_string());
        self.step("desktop", "a private desktop");
    }

    fn environment(&mut self, description: &Description, environment: &Environment) {
        let described: Environment = description.environment.iter().collect();
        for (name, value) in environment.iter() {
            if described.get(name) != Some(value) {
                let value = Blank::spelled_out(value);
                self.step("env", printable(&format!("{}={value}", name.display())));
            }
        }
        if !self.plan.policy.network.open {
            self.step("proxy", "listen on the loopback, for clients that know this run's password");
        }
    }

    fn afterwards(&mut self) {
        let is_elevated = self.plan.is_elevated;
        for grant in self.plan.grants.iter().filter(|grant| grant.kind == Kind::Protect) {
            if Entry::at(&grant.path) == Entry::Absent {
                let remedy = if is_elevated { "set aside" } else { "reported" };
                let path = shown(&grant.path);
                self.step("watch", format!("{path} is absent: {remedy} if the command creates it"));
            }
        }
        if is_elevated {
            self.step(
                "background",
                "let the accounts read your tools and settings, but no credentials",
            );
            self.step("reclaim", "afterwards, make you the owner of what the command created");
        }
    }
}

/// The step's word, and when the entries are there.
fn heading(grant: &Grant) -> (&'static str, &'static str) {
    let for_the_run = "  (while the run lasts)";
    let unless_readable = "  (unless the accounts can read it already)";
    match grant.kind {
        Kind::Write => ("write", if grant.is_leased { for_the_run } else { "" }),
        Kind::Protect => ("protect", ""),
        Kind::Pin => ("pin", "  (it holds protected paths)"),
        Kind::Read => ("read", unless_readable),
        Kind::Pass => ("pass", unless_readable),
        Kind::Reveal => ("reveal", for_the_run),
        Kind::Hide if grant.is_asked => ("hide", for_the_run),
        Kind::Hide => ("hide", "  (while the run lasts, if the accounts could read it)"),
    }
}

fn meaning(entry: &Ace, who: &Principals) -> String {
    let subject = match &entry.sid {
        sid if sid.is_synthetic() => "this policy",
        sid if *sid == who.user => "you",
        sid if *sid == Sid::OWNER_RIGHTS => "an owner",
        _ => "the accounts",
    };
    let verb = if entry.effect == Effect::Allow { "may" } else { "may not" };
    let action = match entry.mask {
        rights::MODIFY => "modify",
        rights::MODIFY_IN_PLACE => "modify but not delete",
        rights::CHANGE => "change",
        rights::DELETE => "delete or rename",
        rights::DELETE_CHILD => "use delete-child on",
        rights::INSPECT => "only inspect",
        rights::TAKE_OVER => "take ownership of",
        _ => "read",
    };
    let object = match entry.flags {
        inherit::NONE => "it",
        inherit::FOLDERS => "it or its folders",
        flags if flags & inherit::ONLY != 0 => "its content",
        _ if entry.effect == Effect::Allow => "it and its content",
        _ => "it or its content",
    };
    format!("{subject} {verb} {action} {object}")
}
