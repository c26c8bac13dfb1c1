//! What a request's `model` asks for.

use serde::{Deserialize, Serialize};

use crate::{
    config::Settings,
    domain::{Effort, Route, Tier},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Name {
    Auto,
    Tier(Tier),
    /// A model of a configured provider.
    Route(Route),
    /// Anything else.
    Plain,
}

/// The suffix after `@`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suffix {
    Absent,
    Auto,
    Effort(Effort),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub name: Name,
    pub suffix: Suffix,
}

/// Splits off a suffix that we know. Any other `@` belongs to the model's name.
pub fn split_suffix(model: &str) -> (&str, Suffix) {
    let model = model.trim();
    match model.rsplit_once('@') {
        Some((name, word)) if word.eq_ignore_ascii_case("auto") => (name, Suffix::Auto),
        Some((name, word)) => {
            let named = Effort::ALL.iter().find(|it| it.as_str().eq_ignore_ascii_case(word));
            named.map_or((model, Suffix::Absent), |effort| (name, Suffix::Effort(*effort)))
        }
        None => (model, Suffix::Absent),
    }
}

impl Selection {
    pub fn parse(model: &str, settings: &Settings) -> Self {
        let (text, suffix) = split_suffix(model);
        let tier = Tier::ALL.iter().find(|tier| tier.as_str().eq_ignore_ascii_case(text));
        let name = if text.is_empty() || text.eq_ignore_ascii_case("auto") {
            Name::Auto
        } else if let Some(tier) = tier {
            Name::Tier(*tier)
        } else {
            let route = text.contains('/').then(|| text.parse::<Route>().ok()).flatten();
            let configured = |route: &Route| settings.provider(route.provider()).is_some();
            route.filter(configured).map_or(Name::Plain, Name::Route)
        };
        Self { name, suffix }
    }

    pub fn is_pinned(&self) -> bool {
        matches!(self.name, Name::Tier(_) | Name::Route(_))
    }
}

/// Every name that a client can ask for, aliases first.
pub fn valid_names(settings: &Settings) -> Vec<String> {
    let tiers = Tier::ALL.iter().filter(|tier| !settings.tier(**tier).is_empty());
    let mut names: Vec<String> = tiers.map(Tier::to_string).collect();
    if !names.is_empty() {
        names.insert(0, "auto".to_owned());
    }
    names.extend(settings.listed().map(|target| target.route.to_string()));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_suffixes_are_told_apart() {
        let settings = Settings::from_toml("tiers.fast.routes = ['ollama/small']", &[]).unwrap();
        let route = |text: &str| Name::Route(text.parse().unwrap());
        for (model, name, suffix) in [
            ("", Name::Auto, Suffix::Absent),
            ("Auto@High", Name::Auto, Suffix::Effort(Effort::High)),
            ("SMART@auto", Name::Tier(Tier::Smart), Suffix::Auto),
            ("ollama/a/b@max", route("ollama/a/b"), Suffix::Effort(Effort::Max)),
            ("ollama/model@2026", route("ollama/model@2026"), Suffix::Absent),
            ("openai/gpt-6", Name::Plain, Suffix::Absent),
            ("claude-opus-5-5", Name::Plain, Suffix::Absent),
        ] {
            assert_eq!(Selection::parse(model, &settings), Selection { name, suffix }, "{model}");
        }
    }
}
