//! Which saved parts a load used, and why it did not use the others.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadReport {
    pub tensors: Reuse,
    /// When this was used, our compiler did not run.
    pub plan: Reuse,
    pub driver_cache: Reuse,
}

/// Whether one saved part was used, with where it came from or why it was not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reuse {
    pub used: bool,
    pub reason: String,
}

impl Reuse {
    pub fn yes(reason: impl Into<String>) -> Self {
        Self { used: true, reason: reason.into() }
    }

    pub fn no(reason: impl Into<String>) -> Self {
        Self { used: false, reason: reason.into() }
    }
}

impl fmt::Display for Reuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.used { "used" } else { "not used" }, self.reason)
    }
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tensors, plan, driver_cache } = self;
        write!(f, "external tensors {tensors}\nsaved plan {plan}\ndriver cache {driver_cache}")
    }
}
