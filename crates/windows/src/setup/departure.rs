//! Where setup is stricter than the sandboxes that have shipped, and how that fared here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::network::Form;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Departure {
    /// [`Form::BothWays`].
    InboundFilters,
    /// [`Form::Negated`].
    NegatedFilters,
    /// The accounts may log on only as the runner does.
    DeniedLogons,
}

impl Departure {
    const ALL: [Self; 3] = [Self::InboundFilters, Self::NegatedFilters, Self::DeniedLogons];

    /// Its name, what holds with it, and what holds without it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::InboundFilters => [
                "inbound-filters",
                "the filters block connections in both directions",
                "the filters block outbound connections only",
            ],
            Self::NegatedFilters => [
                "negated-filters",
                "the filters also block a token that disables its own account",
                "a command that disables its own account can evade the filters",
            ],
            Self::DeniedLogons => [
                "denied-logons",
                "the accounts are denied network, batch, service and remote logon",
                "the accounts have the logon rights of any user",
            ],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    InUse,
    /// With the reason.
    GivenUp(String),
}

/// What became of each departure that setup has tried.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outcomes(BTreeMap<Departure, Outcome>);

/// One departure, as `doctor` shows it.
#[derive(Debug)]
pub(crate) struct Standing {
    pub(crate) name: &'static str,
    pub(crate) is_in_use: bool,
    pub(crate) detail: String,
    pub(crate) remedy: Option<&'static str>,
}

impl Outcomes {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn give_up(&mut self, departure: Departure, reason: &str) {
        self.0.insert(departure, Outcome::GivenUp(reason.to_owned()));
    }

    /// Counts `departure` as in use, unless it has been given up.
    pub(crate) fn keep(&mut self, departure: Departure) {
        self.0.entry(departure).or_insert(Outcome::InUse);
    }

    /// Records that the filters have `form`, and the `reason` why they are no stricter.
    pub(crate) fn settle_on(&mut self, form: Form, reason: &str) {
        for (departure, needs) in [
            (Departure::InboundFilters, Form::BothWays),
            (Departure::NegatedFilters, Form::Negated),
        ] {
            if form >= needs { self.keep(departure) } else { self.give_up(departure, reason) }
        }
    }

    /// A setup that recorded nothing has filters in both directions.
    pub(crate) fn form(&self) -> Form {
        match [Departure::InboundFilters, Departure::NegatedFilters].map(|one| self.0.get(&one)) {
            [Some(Outcome::GivenUp(_)), _] => Form::Outbound,
            [_, Some(Outcome::InUse)] => Form::Negated,
            _ => Form::BothWays,
        }
    }

    pub(crate) fn standings(&self) -> impl Iterator<Item = Standing> {
        Departure::ALL.into_iter().map(|departure| {
            let [name, with, without] = departure.words();
            let (is_in_use, detail, remedy) = match self.0.get(&departure) {
                Some(Outcome::InUse) => (true, with.to_owned(), None),
                Some(Outcome::GivenUp(reason)) => (false, format!("{without}: {reason}"), None),
                None if departure == Departure::InboundFilters => (true, with.to_owned(), None),
                None => (false, without.to_owned(), Some("run `hedgerow setup` to upgrade it")),
            };
            Standing { name, is_in_use, detail, remedy }
        })
    }
}
