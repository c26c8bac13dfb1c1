//! A route with all that is known about its model.

use std::sync::Arc;

use super::{Config, ModelConfig, Provider, catalogue};
use crate::{
    domain::{NanoUsd, Price, Route, Timestamp, Usage},
    wire::adapt::{Profile, Profiles},
};

#[derive(Debug)]
pub struct Target {
    pub route: Route,
    pub provider: Arc<Provider>,
    pub context_window: Option<u64>,
    pub vision: Option<bool>,
    pub tools: Option<bool>,
    pub profile: Profile,
    configured_price: Option<Price>,
    catalogue: Option<catalogue::Entry>,
}

impl Target {
    pub(super) fn new(
        route: Route,
        provider: Arc<Provider>,
        config: &Config,
        profiles: &Profiles,
    ) -> Self {
        let model = config.models.get(&route).cloned().unwrap_or_default();
        let catalogue = catalogue::find(provider.price_lists, route.model());
        Self {
            context_window: model.context_window.or_else(|| catalogue.as_ref()?.context_window),
            vision: model.vision,
            tools: model.tools,
            profile: profile(&route, &provider, &model, profiles),
            configured_price: model.price,
            catalogue,
            route,
            provider,
        }
    }

    /// From the config, else the catalogue, where long prompts and peak hours can cost more.
    pub fn price(&self, prompt_tokens: u64, at: Timestamp) -> Option<Price> {
        self.configured_price.or_else(|| self.catalogue.as_ref()?.price(prompt_tokens, at))
    }

    /// By the config's price, else as the provider reported, else by the catalogue's price.
    pub fn cost(&self, usage: &Usage, reported: Option<NanoUsd>, at: Timestamp) -> Option<NanoUsd> {
        reported
            .filter(|_| self.configured_price.is_none())
            .or_else(|| Some(self.price(usage.prompt(), at)?.cost(usage)))
    }
}

fn profile(
    route: &Route,
    provider: &Provider,
    model: &ModelConfig,
    profiles: &Profiles,
) -> Profile {
    let overrides = [&provider.quirks, &model.quirks];
    let resolve = |name| profiles.resolve(provider.dialect, name, &overrides, model.max_output);
    let Some(family) = &model.family else { return resolve(route.model()) };
    let by_id = profiles.families().iter().find(|it| it.id.eq_ignore_ascii_case(family));
    let Some(by_id) = by_id else { return resolve(family) };
    let own = resolve(route.model());
    let stand_in = || resolve(by_id.prefixes.first()?).family;
    Profile { family: own.family.filter(|it| it.id == by_id.id).or_else(stand_in), ..own }
}
