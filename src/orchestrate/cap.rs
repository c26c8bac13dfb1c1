//! The limits on delegation, and the words for them.

use std::fmt;

use super::workers::MAX_WORKERS;
use crate::{config::Orchestration, domain::NanoUsd};

/// A limit that has been reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cap {
    Rounds(u32),
    Escalations(u32),
    Spend(NanoUsd),
    /// More workers than one task keeps track of.
    Workers,
}

impl Cap {
    /// What the client is told when the model goes on delegating without the tools to do so.
    pub fn last_word(self) -> String {
        format!("I stopped here because {self}. Send another message to continue.")
    }
}

/// The reason, as the model, the status and the audit all give it.
impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rounds(limit) => write!(f, "the limit on delegation rounds ({limit})"),
            Self::Escalations(limit) => write!(f, "the limit on runs of worker failures ({limit})"),
            Self::Spend(limit) => write!(f, "the limit on the workers' spend ({limit})"),
            Self::Workers => write!(f, "the limit on workers ({MAX_WORKERS})"),
        }?;
        f.write_str(" was reached")
    }
}

pub(super) fn spend_limit(config: &Orchestration) -> Option<NanoUsd> {
    (config.max_spend_usd > 0.0).then(|| NanoUsd::from_usd(config.max_spend_usd))
}

/// The limits as the section announces them, one a line.
pub(super) fn announce(config: &Orchestration) -> String {
    let Orchestration { max_rounds, escalation_threshold: threshold, .. } = config;
    let spend = spend_limit(config).map(|limit| format!("\n- Workers' spend: {limit} in all."));
    format!(
        "- Rounds: {max_rounds}. A round is one step that delegates, however many workers it \
         starts.\n- Runs of {threshold} worker failures in a row: {threshold}.{}",
        spend.unwrap_or_default()
    )
}
