//! Taking the offline account off the network, by the strictest filters that work here.
//!
//! The negated filters are weighed against every token of the machine, so a mistake in them
//! disconnects it. They are first tried in a session that ends with this process.

use std::io;

use hedgerow_policy::Result;

use super::departure::Outcomes;
use super::machine::{Connection, Login, Machine, Party};
use super::network::{self, Form, Ports};
use super::provisioner::{Provisioner, failed};
use crate::security::Sid;

/// The engine's own errors, by which it rejects a filter. The one exception only says "busy".
const ENGINE_ERRORS: u32 = 0x8032;
const ENGINE_IS_BUSY: u32 = 0x8032_0012;
const ATTEMPTS: usize = 3;

/// Why some filters cannot be trusted.
enum Doubt {
    /// A connection went the wrong way.
    Wrong(String),
    /// It could not be found out.
    Untried(io::Error),
}

impl From<io::Error> for Doubt {
    fn from(error: io::Error) -> Self {
        Self::Untried(error)
    }
}

impl Doubt {
    fn reason(&self) -> String {
        match self {
            Self::Wrong(what) => format!("in a trial, {what}"),
            Self::Untried(error) => format!("the trial failed: {error}"),
        }
    }
}

type Proof = std::result::Result<(), Doubt>;

pub(super) struct Blocker<'a, M> {
    pub(super) setup: &'a Provisioner<'a, M>,
    pub(super) offline: &'a Login,
    pub(super) online: &'a Login,
    pub(super) ports: &'a Ports,
}

impl<M: Machine> Blocker<'_, M> {
    /// Leaves filters that are no stricter than `most`, and notes their form in `outcomes`.
    pub(super) fn block(&self, most: Form, outcomes: &mut Outcomes) -> Result<()> {
        let (form, reason) = self.choose(most)?;
        outcomes.settle_on(form, &reason);
        self.add_firewall_rule();
        Ok(())
    }

    /// The form that it has left in place, and why that is no stricter.
    fn choose(&self, most: Form) -> Result<(Form, String)> {
        let declined = "they were declined with --account-filters-only".to_owned();
        if self.setup.dry_run {
            return self.put(most).map(|_| (most, declined));
        }
        // An earlier setup has proved them, but Windows may have changed since.
        if most == Form::Negated
            && self.are_in_place(&self.negated(None)).map_err(failed("read the network filters"))?
            && self.put(Form::Negated)?.is_ok()
            && self.on_a_free_port(|port| self.prove_negation(port)).is_ok()
        {
            return Ok((Form::Negated, String::new()));
        }

        let keeps_loopback = || self.on_a_free_port(|port| self.prove_loopback(port));
        let accepted = self.put(Form::BothWays)?;
        let is_rejected = accepted.is_err();
        if let Err(doubt @ Doubt::Wrong(_)) = accepted.and_then(|()| keeps_loopback()) {
            self.insist_on(Form::Outbound)?;
            if is_rejected || keeps_loopback().is_ok() {
                return Ok((Form::Outbound, doubt.reason()));
            }
            // Something else is in the way, so weaker filters would gain nothing.
            return self.insist_on(Form::BothWays).map(|()| (Form::BothWays, doubt.reason()));
        }
        if most < Form::Negated {
            return Ok((Form::BothWays, declined));
        }
        let proof = match self.on_a_free_port(|port| self.try_negation(port)) {
            Ok(()) => self.put(Form::Negated)?,
            doubt => doubt,
        };
        Ok(match proof {
            Ok(()) => (Form::Negated, String::new()),
            Err(doubt) => (Form::BothWays, doubt.reason()),
        })
    }

    /// First on `port` alone, where a mistake cuts no connection, and then as they would stay.
    fn try_negation(&self, port: u16) -> Proof {
        let (machine, sublayer) = (self.setup.machine, network::sublayer_key(self.user()));
        {
            let _trial = machine.try_filters(sublayer, &self.negated(Some(port)))?;
            self.prove_others_connect(port)?;
        }
        let _trial = machine.try_filters(sublayer, &self.negated(None))?;
        self.prove_negation(port)
    }

    fn prove_negation(&self, port: u16) -> Proof {
        let (offline, disabled) = (Party::Whole(self.offline), Party::Disabled(self.offline));
        self.prove_others_connect(port)?;
        self.expect(true, (offline, offline), port)?;
        // Such a token has lost the permits too, so an open port shows the block.
        self.expect(false, (disabled, Party::Setup), port)?;
        self.expect(false, (Party::Setup, disabled), port)?;
        match self.free_port(false)? {
            Some(closed) => self.expect(false, (offline, Party::Setup), closed),
            None => Ok(()),
        }
    }

    fn prove_others_connect(&self, port: u16) -> Proof {
        self.expect(true, (Party::Setup, Party::Setup), port)?;
        self.expect(true, (Party::Restricted(self.online), Party::Whole(self.online)), port)
    }

    fn prove_loopback(&self, port: u16) -> Proof {
        self.expect(true, (Party::Whole(self.offline), Party::Whole(self.offline)), port)
    }

    fn expect(&self, should_connect: bool, (client, server): (Party, Party), port: u16) -> Proof {
        for version in [4, 6] {
            let connection = Connection { client, server, is_v6: version == 6, port };
            match self.setup.machine.connects(connection) {
                Err(error) if version == 6 && error.kind() == io::ErrorKind::Unsupported => {}
                Err(error) => return Err(error.into()),
                Ok(connects) if connects == should_connect => {}
                Ok(connects) => {
                    let verb = if connects { "reached" } else { "could not reach" };
                    return Err(Doubt::Wrong(format!("{client} {verb} {server} by IPv{version}")));
                }
            }
        }
        Ok(())
    }

    /// Some other program may take a port between its choice and its use.
    fn on_a_free_port(&self, prove: impl Fn(u16) -> Proof) -> Proof {
        let attempt =
            || prove(self.free_port(true)?.ok_or(io::Error::from(io::ErrorKind::AddrInUse))?);
        let was_taken = |proof: &Proof| matches!(proof, Err(Doubt::Untried(error)) if error.kind() == io::ErrorKind::AddrInUse);
        (1..ATTEMPTS).map(|_| attempt()).find(|proof| !was_taken(proof)).unwrap_or_else(attempt)
    }

    /// Starts at random among the highest, so that two setups keep out of each other's way.
    fn free_port(&self, is_open: bool) -> io::Result<Option<u16>> {
        let passed_over = getrandom::u32().map_err(io::Error::other)? as usize % 4096;
        let ports = || (1..=u16::MAX).rev().filter(|&port| self.ports.contains(port) == is_open);
        let mut ports = ports().skip(passed_over).chain(ports().take(passed_over));
        Ok(ports.find(|&port| self.setup.machine.is_free(port)))
    }

    fn user(&self) -> &Sid {
        &self.setup.installation.user
    }

    fn negated(&self, only_port: Option<u16>) -> Vec<network::Filter> {
        network::negated_filters(self.user(), &self.offline.sid, only_port)
    }

    fn are_in_place(&self, filters: &[network::Filter]) -> io::Result<bool> {
        filters.iter().try_fold(true, |all, filter| {
            Ok(all && self.setup.machine.filter(filter.key)? == Some(filter.to_string()))
        })
    }

    /// Makes the lasting filters those of `form`. The proof fails if the engine rejects them.
    fn put(&self, form: Form) -> Result<Proof> {
        let (machine, user) = (self.setup.machine, self.user());
        let filters = network::filters(user, &self.offline.sid, self.ports, form);
        let keys = network::filter_keys(user);
        let mut unwanted = keys.iter().filter(|&&key| filters.iter().all(|own| own.key != key));
        let are_current = self.are_in_place(&filters).and_then(|all| {
            unwanted.try_fold(all, |all, &key| Ok(all && machine.filter(key)?.is_none()))
        });
        self.claim_no_more_than(form)?;
        let what = format!(
            "block the offline account's network{}, but for loopback ports {}",
            match form {
                Form::Outbound => " outwards",
                Form::BothWays => "",
                Form::Negated => " whatever its token",
            },
            self.ports
        );
        let mut is_rejected = false;
        let outcome = self.setup.step(&what, are_current, || {
            machine.replace_filters(network::sublayer_key(user), &keys, &filters).inspect_err(
                |error| {
                    let code = error.raw_os_error().unwrap_or_default().cast_unsigned();
                    is_rejected = code >> 16 == ENGINE_ERRORS && code != ENGINE_IS_BUSY;
                },
            )
        });
        match outcome {
            Err(error) if is_rejected => Ok(Err(Doubt::Wrong(error.reason().to_owned()))),
            outcome => outcome.map(Ok),
        }
    }

    fn insist_on(&self, form: Form) -> Result<()> {
        let rejected = |doubt: Doubt| failed("add the filters")(io::Error::other(doubt.reason()));
        self.put(form)?.map_err(rejected)
    }

    /// Runs report the recorded form, so the record is lowered before the filters are.
    fn claim_no_more_than(&self, form: Form) -> Result<()> {
        let earlier = self.setup.earlier()?.filter(|earlier| earlier.departures.form() > form);
        let Some(mut earlier) = earlier.filter(|_| !self.setup.dry_run) else { return Ok(()) };
        earlier.departures.settle_on(form, "setup was interrupted");
        self.setup.record(&earlier)
    }

    /// The filters do the same without the firewall, so its absence stops nothing.
    fn add_firewall_rule(&self) {
        let (machine, offline) = (self.setup.machine, &self.offline.sid);
        let name = network::firewall_rule_name(self.user());
        let is_current = || machine.firewall_rule(&name, offline).map(|found| found == Some(true));
        let added = self.setup.step("add the firewall rule", is_current(), || {
            machine.set_firewall_rule(&name, Some(offline))?;
            if is_current()? { Ok(()) } else { Err(io::Error::other("it reads back differently")) }
        });
        if let Err(error) = added {
            self.setup.note(&format!("{}; the filters block alone", error.reason()));
        } else if !machine.firewall_obeys_local_rules().unwrap_or(true) {
            self.setup
                .note("the firewall is off or ruled by group policy; the filters block alone");
        }
    }
}
