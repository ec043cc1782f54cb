//! A plan in words.

use hedgerow_policy::{BackendName, Variables};
use serde::Serialize;

use crate::Guarantees;

/// A back end's plan as `hedgerow plan` shows it.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The back end that made it.
    pub backend: BackendName,
    /// What it would keep.
    pub guarantees: Guarantees,
    /// All of the command's variables, with their blanks.
    pub environment: Variables,
    /// Its steps, in order.
    pub steps: Vec<Step>,
}

/// One step of an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// A short, stable word for the class of step, such as `mount` or `ace`.
    pub kind: &'static str,
    /// What the step does.
    pub detail: String,
}
