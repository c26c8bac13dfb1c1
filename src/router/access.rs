//! Which routes a caller's key may reach. Every path to a provider asks here.

use std::sync::Arc;

use crate::{
    config::{Settings, Target},
    domain::{Gear, Route, Tier},
};

#[derive(Debug, Clone, Copy)]
pub struct Access<'a> {
    pub providers: Option<&'a [String]>,
    pub ceiling: Option<Tier>,
    /// Whether it may pin models outside the configured routes.
    pub any_model: bool,
    pub gear: Option<Gear>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("this key may not use the provider `{0}`")]
    Provider(String),
    #[error("this key may use only the fast tier")]
    Ceiling,
    #[error("this key may use only the configured routes, and `{0}` is not one")]
    Unlisted(Route),
    #[error("this key may use none of the {0} tier's providers")]
    Tier(Tier),
}

impl Access<'_> {
    pub const UNLIMITED: Self =
        Self { providers: None, ceiling: None, any_model: true, gear: None };

    pub fn allows_provider(&self, name: &str) -> bool {
        self.providers.is_none_or(|all| all.iter().any(|it| it.eq_ignore_ascii_case(name)))
    }

    pub fn check_route(&self, route: &Route, settings: &Settings) -> Result<(), Denied> {
        let is_in = |tier| settings.config.tiers.routes(tier).contains(route);
        let capped = self.ceiling == Some(Tier::Fast) && !is_in(Tier::Fast);
        if !self.allows_provider(route.provider()) {
            Err(Denied::Provider(route.provider().to_owned()))
        } else if capped && (is_in(Tier::Smart) || !self.any_model) {
            Err(Denied::Ceiling)
        } else if !self.any_model && !settings.is_listed(route) {
            Err(Denied::Unlisted(route.clone()))
        } else {
            Ok(())
        }
    }

    pub fn check_tier(&self, tier: Tier, settings: &Settings) -> Result<(), Denied> {
        match self.chain(tier, settings).next() {
            Some(_) => Ok(()),
            None if self.ceiling.is_some_and(|ceiling| tier > ceiling) => Err(Denied::Ceiling),
            None => Err(Denied::Tier(tier)),
        }
    }

    /// The tier's routes that this key may use, in order.
    pub fn chain<'s>(
        &self,
        tier: Tier,
        settings: &'s Settings,
    ) -> impl Iterator<Item = &'s Arc<Target>> + Clone {
        let within = self.ceiling.is_none_or(|ceiling| tier <= ceiling);
        let routes = settings.tier(tier).iter();
        routes.filter(move |target| within && self.allows_provider(target.route.provider()))
    }

    /// `tier` if this key can run on it, else the other one if it can run on that.
    pub fn nearest_tier(&self, tier: Tier, settings: &Settings) -> Option<Tier> {
        [tier, Tier::Fast, Tier::Smart]
            .into_iter()
            .find(|it| self.check_tier(*it, settings).is_ok())
    }
}
