//! Settings that are valid but unlikely to do what was meant.

use super::{
    Orchestration, RoutingMode, Settings,
    error::{quoted, suggest},
};
use crate::domain::Tier;

pub(super) fn about(settings: &Settings) -> Vec<String> {
    let config = &settings.config;
    let (fast, smart) = (config.tiers.routes(Tier::Fast), config.tiers.routes(Tier::Smart));
    let mut notes = Vec::new();
    match (fast.first(), smart.first()) {
        (None, None) => notes.push("no tiers are set, so this is a plain proxy".into()),
        (None, _) => notes.push("the fast tier is empty, so every turn runs smart".into()),
        (_, None) => notes.push("the smart tier is empty, so every turn runs fast".into()),
        (Some(a), Some(b)) if a == b && config.routing.mode == RoutingMode::Auto => {
            notes.push(format!("both tiers start with {a}, so a change of tier changes nothing"));
        }
        _ => {}
    }
    let chains = [("the fast tier", fast), ("the smart tier", smart)];
    for (chain, routes) in chains.into_iter().chain([("judge.routes", &*config.judge.routes)]) {
        let mut repeated: Vec<_> = (routes.iter().enumerate())
            .filter_map(|(index, route)| routes[..index].contains(route).then_some(route))
            .collect();
        repeated.sort();
        repeated.dedup();
        notes.extend(repeated.iter().map(|it| format!("{chain} repeats {it}; it is tried once")));
    }
    let (memory, window) = (config.routing.downgrade_memory, config.routing.window_size);
    if memory > window {
        notes.push(format!(
            "routing.downgrade_memory is {memory}, more than routing.window_size; {window} is used"
        ));
    }
    if config.failover.base > config.failover.max {
        notes.push("failover.base is longer than failover.max, which caps every cooldown".into());
    }
    if config.server.max_in_flight < config.server.max_body {
        notes.push("server.max_in_flight is below server.max_body, so it limits a request".into());
    }
    for provider in settings.providers().filter(|it| it.sends_keys_in_the_clear()) {
        notes.push(format!("{} is called over plain HTTP, which exposes its key", provider.name));
    }
    for route in config.models.keys().filter(|route| !settings.is_listed(route)) {
        notes.push(format!("models.\"{route}\" is unused: nothing else names its provider"));
    }
    let template = settings.orchestrator_template.as_deref().unwrap_or_default();
    let used = template.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    for name in used.filter(|name| !Orchestration::TEMPLATE_VARIABLES.contains(name)) {
        let advice = suggest(name.trim(), &Orchestration::TEMPLATE_VARIABLES);
        notes.push(format!(
            "orchestration.template_file has no variable {}; {advice}",
            quoted(name)
        ));
    }
    notes
}
