//! The state of a session, for people.

use serde::{Deserialize, Serialize};

use super::{Caller, Proxy, describe};
use crate::{
    config::{RoutingMode, Settings},
    domain::{DecisionRecord, Gear, Tier},
    router::access::Access,
    store::conversations::Handle,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub mode: RoutingMode,
    pub tier: Tier,
    pub gear: Option<Gear>,
    pub threshold: f64,
    pub verbose: bool,
    pub last_decision: Option<DecisionRecord>,
}

impl Session {
    pub fn of(handle: &Handle, settings: &Settings, access: &Access<'_>) -> Self {
        handle.read(|conversation| {
            let policy = conversation.policy(settings, access);
            Self {
                mode: conversation.controls.mode(&settings.config),
                tier: conversation.memory.tier,
                gear: policy.gear,
                threshold: policy.threshold,
                verbose: conversation.controls.shows_notices(&settings.config),
                last_decision: conversation.latest_turn().map(|turn| turn.record.clone()),
            }
        })
    }

    pub fn gear_in_words(&self) -> String {
        let gear = self.gear.map_or("custom", Gear::as_str);
        format!(
            "{gear}: a turn runs smart from a {:.0}% chance that it needs to",
            self.threshold * 100.0
        )
    }

    pub fn line(&self) -> String {
        format!("{} tier, routing {}", self.tier, self.mode)
    }
}

impl Proxy {
    pub(super) async fn describe_session(&self, session: &Session, _caller: &Caller) -> String {
        let last = session
            .last_decision
            .as_ref()
            .map_or_else(|| "none yet".to_owned(), |it| describe(it, true));
        format!("{}\nGear: {}\nLast decision: {last}", session.line(), session.gear_in_words())
    }
}
