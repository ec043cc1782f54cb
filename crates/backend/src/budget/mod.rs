//! Keeping a run within its budget, and accounting for what it used.

mod watchdog;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hedgerow_policy::{Action, Denial, DenialLog, Error, Policy, Resource, Result, Weight};
use serde::{Deserialize, Serialize};

pub use self::watchdog::{Gauge, Pool, Reading, Watchdog};
use crate::Level;

/// A budget's limits as plain data, or those of them that one mechanism keeps.
pub type Amounts = BTreeMap<Resource, u64>;

/// How firmly a limit holds and why, where that is less than [`Level::Enforced`].
pub type Gap = Option<(Level, &'static str)>;

/// The gap of every limit that only a [`Watchdog`] keeps.
pub const POLLED: Gap =
    Some((Level::Partial, "it is measured many times a second, so a burst can pass it briefly"));

/// A limit on a resource, and how firmly it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResourceLimit {
    /// The limit, in bytes or processes.
    pub at_most: u64,
    /// How firmly it holds.
    pub level: Level,
    /// The gaps, in words.
    pub note: Option<String>,
}

/// What a command and all that it started used. What could not be measured is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The most memory that they were seen to hold.
    pub peak_memory_bytes: Option<u64>,
    /// Their time on all processors, in user and system mode.
    pub processor_time_ms: Option<u64>,
}

/// A run's wanting more of a resource than it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Breach {
    /// More than this limit of its budget.
    Limit(Resource, u64),
    /// Nearly all that the machine had left.
    Machine(Resource),
}

impl Breach {
    /// What it wanted.
    pub fn resource(self) -> Resource {
        let (Self::Limit(resource, _) | Self::Machine(resource)) = self;
        resource
    }

    fn denial(self) -> Denial {
        let (noun, relief) = match self.resource() {
            Resource::Memory => ("memory", "free some memory"),
            Resource::Disk => ("disk space", "free some disk space"),
            _ => ("processes", "raise the system's limit on processes"),
        };
        let (target, rule, remedy) = match self {
            Self::Limit(resource, limit) => {
                let of = if resource == Resource::Processes { "" } else { "of " };
                (
                    format!("more than {} {of}{noun}", resource.spell(limit)),
                    format!("the limit on {resource}"),
                    format!("--{resource} {}", resource.spell(limit.saturating_mul(2))),
                )
            }
            Self::Machine(_) => (
                format!("the last of the machine's {noun}"),
                "no command may exhaust the machine".to_owned(),
                format!("{relief}, or have the command use less"),
            ),
        };
        let mut denial = Denial::new(Action::Use, target, rule, remedy);
        denial.weight = Weight::Unfinished;
        denial
    }
}

/// What a back end has to say of a run's resources once the run is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    /// What the run used.
    pub usage: Usage,
    /// What it was ended for, if it was.
    pub breach: Option<Breach>,
}

impl Spending {
    /// From a back end's measurements.
    pub fn new(
        peak_memory_bytes: Option<u64>,
        processor_time: Option<std::time::Duration>,
        breach: Option<Breach>,
    ) -> Self {
        let processor_time_ms = processor_time.map(|time| time.as_millis() as u64);
        Self { usage: Usage { peak_memory_bytes, processor_time_ms }, breach }
    }
}

/// What the report says of resources.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// Each limit of the budget.
    pub limits: BTreeMap<Resource, ResourceLimit>,
    /// Empty until the run is over.
    pub spending: Spending,
}

/// Carries a run's [`Account`] from its back end to its report. Clones share one.
#[derive(Clone)]
pub struct Meter {
    account: Arc<Mutex<Account>>,
    denials: DenialLog,
}

impl Meter {
    pub(crate) fn new(denials: DenialLog) -> Self {
        Self { account: Arc::default(), denials }
    }

    /// The account so far.
    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes the account, and records a breach as a denial.
    pub fn record(&self, spending: Spending) {
        self.account().spending = spending;
        spending.breach.iter().for_each(|breach| self.denials.record(breach.denial()));
    }
}

/// Each limit of `policy`'s budget with its `gap`. Refuses one that would not hold at all, or
/// under `strict` not fully.
pub fn settle_budget(
    policy: &Policy,
    gap: impl Fn(Resource) -> Gap,
) -> Result<BTreeMap<Resource, ResourceLimit>> {
    let settle = |(resource, at_most)| {
        let (level, note) = gap(resource).unzip();
        let (level, why) = (level.unwrap_or(Level::Enforced), note.unwrap_or_default());
        let remedy = match level {
            Level::None | Level::Advisory => "use another back end, or drop the limit",
            Level::Partial if policy.strict => "drop --strict to run with that, or drop the limit",
            _ => {
                return Ok((
                    resource,
                    ResourceLimit { at_most, level, note: note.map(Into::into) },
                ));
            }
        };
        let ceiling = policy.ceiling.as_deref();
        let is_imposed = ceiling.is_some_and(|ceiling| {
            ceiling.budget.of(resource).is_some() && (ceiling.strict || level < Level::Partial)
        });
        Err(Error::refused(
            format!("not fully enforced: the limit on {resource} is {level} ({why})"),
            if is_imposed { hedgerow_policy::ASK_THE_ADMINISTRATOR } else { remedy },
        ))
    };
    policy.budget.iter().map(settle).collect()
}
