//! From the client's request to the bytes for one route: history edits, translation, adaptation.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};

use super::{exchange::Exchange, plan::Choice};
use crate::{
    conversation::{Conversation, Dispatch, Edits, Wish},
    domain::{Api, Effort, ErrorClass, Route, Tier, Timestamp},
    router::step::Shape,
    upstream::{Candidate, Outgoing, pass_to_provider},
    wire::{
        adapt::{self, Adaptation, Adapted, Repairs, RouteRepair},
        error::Failure,
        request::Request,
        translate,
    },
};

/// Messages requires a cap. This one is within every current model's ceiling, which is used if known.
const DEFAULT_MAX_TOKENS: u64 = 8192;
/// Anthropic counts the cap against the window, and refuses large ones on unstreamed requests.
const LARGEST_DEFAULT_MAX_TOKENS: u64 = 32_000;

pub(super) struct Prepared {
    pub candidate: Candidate,
    pub tier: Option<Tier>,
    pub api: Api,
    pub adapted: Adapted,
    /// Set if the reply must be translated back.
    pub translation: Option<Arc<translate::Context>>,
    pub dropped: Vec<String>,
    /// With its body taken out.
    pub edits: Edits,
}

impl Prepared {
    /// The effort that the router put in force.
    pub(super) fn effort(&self) -> Option<Effort> {
        self.edits.marked_effort.or(self.adapted.effort)
    }

    pub(super) fn same_request(&self, other: &Self) -> bool {
        (&self.candidate.key, self.api, &self.adapted.betas)
            == (&other.candidate.key, other.api, &other.adapted.betas)
            && self.adapted.body.to_bytes() == other.adapted.body.to_bytes()
    }
}

fn takes_markers(candidate: &Candidate, api: Api, repairs: &Repairs) -> bool {
    let refused = [RouteRepair::NoMarkers, RouteRepair::NoSystemInHistory]
        .into_iter()
        .any(|it| repairs.has(it));
    candidate.target.profile.takes_markers(api) && !refused
}

fn unfit(route: &Route, cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorClass::BadRequest, format!("{route} cannot take this request: {cause}"))
}

impl Exchange {
    /// Fails if the route cannot be given the request. `guess` stands in for the conversation.
    pub(super) fn prepare(
        &self,
        (candidate, tier): Choice,
        wish: Wish,
        repairs: &Repairs,
        guess: Option<&mut Conversation>,
    ) -> Result<Prepared, Failure> {
        let (settings, request, target) =
            (&*self.scope.settings, &self.input.request, &*candidate.target);
        let (offered, route) = (&target.provider.apis, &target.route);
        let beside = |model| format!("{}/{model}", route.provider()).parse().ok();
        for fallback in request.fallback_models().filter_map(beside) {
            let allowed = self.scope.caller.access().check_route(&fallback, settings);
            allowed.map_err(|it| Failure::new(ErrorClass::BadRequest, format!("models: {it}")))?;
        }
        let api = adapt::choose_api(
            &target.profile,
            offered,
            request,
            wish.level(target, request, settings),
        );
        let api = repairs.steer(api, offered, request.has_tools());
        let mut edits = self.edit_history(&candidate, api, wish, repairs, guess);

        let reparse = |api, body| Request::parse(api, body).map_err(|error| unfit(route, error));
        let edited =
            edits.body.take().map(|body| reparse(request.api(), body.to_bytes())).transpose()?;
        let request = edited.as_ref().unwrap_or(request);
        let (mut translated, mut translation, mut dropped) = (None, None, Vec::new());
        if api != request.api() {
            let options = translate::Options {
                model: route.model(),
                default_max_tokens: (target.profile.max_output)
                    .map_or(DEFAULT_MAX_TOKENS, |ceiling| ceiling.min(LARGEST_DEFAULT_MAX_TOKENS)),
                effort_markers: takes_markers(&candidate, api, repairs),
                drop_built_in_tools: settings.config.routing.drop_built_in_tools
                    || self.input.step.ids.offers_built_ins,
            };
            let result =
                translate::request(request, api, &options).map_err(|error| unfit(route, error))?;
            translated = Some(reparse(api, result.body)?);
            (translation, dropped) = (Some(Arc::new(result.context)), result.dropped);
        }
        let adaptation = Adaptation {
            model: route.model(),
            profile: &target.profile,
            effort: edits.effort,
            has_markers: edits.has_markers,
            edited_history: edited.is_some(),
            translated: translated.is_some(),
            repairs,
        };
        let adapted = adapt::apply(translated.as_ref().unwrap_or(request), &adaptation);
        Ok(Prepared { candidate, tier, api, adapted, translation, dropped, edits })
    }

    pub(super) fn edit_history(
        &self,
        candidate: &Candidate,
        api: Api,
        wish: Wish,
        repairs: &Repairs,
        guess: Option<&mut Conversation>,
    ) -> Edits {
        let dispatch = Dispatch {
            settings: &self.scope.settings,
            request: &self.input.request,
            turn_start: self.input.turn_start(),
            target: &candidate.target,
            reader: &candidate.author(),
            takes_markers: takes_markers(candidate, api, repairs),
            now: Timestamp::now(),
        };
        let chains = || [Tier::Fast, Tier::Smart].map(|tier| self.healthy_routes(tier));
        match (self.mandate.decision, guess) {
            (Some(turn), Some(guess)) => guess.edit_step(turn, dispatch, chains),
            (Some(turn), None) => self.handle().update(|it| it.edit_step(turn, dispatch, chains)),
            (None, _) if self.input.step.shape == (Shape::Side { carries_history: false }) => {
                Conversation::default().edit_side_call(wish, dispatch)
            }
            (None, _) => self.handle().read(|it| it.edit_side_call(wish, dispatch)),
        }
    }

    fn healthy_routes(&self, tier: Tier) -> Vec<Route> {
        let targets = self.scope.healthy_targets(tier);
        targets.iter().map(|target| target.route.clone()).collect()
    }

    pub(super) fn outgoing(&self, prepared: &Prepared) -> Outgoing {
        let (head, translated) = (&self.input.head, prepared.translation.is_some());
        let mut url = prepared.candidate.target.provider.url(prepared.api).clone();
        if !translated {
            add_query(&mut url, head.uri.query());
        }
        let mut headers = pass_to_provider(&head.headers, &prepared.candidate, translated);
        add_betas(&mut headers, &prepared.adapted.betas);
        Outgoing { url, api: prepared.api, headers, body: prepared.adapted.body.clone() }
    }
}

/// Puts the client's query after the one that the base URL may have.
pub(super) fn add_query(url: &mut url::Url, query: Option<&str>) {
    if let Some(query) = query {
        let joined = url.query().map_or_else(|| query.to_owned(), |own| format!("{own}&{query}"));
        url.set_query(Some(&joined));
    }
}

fn add_betas(headers: &mut HeaderMap, betas: &[&str]) {
    if betas.is_empty() {
        return;
    }
    let sent = headers.get_all("anthropic-beta").iter().filter_map(|value| value.to_str().ok());
    let mut all: Vec<&str> = sent.flat_map(|value| value.split(',')).map(str::trim).collect();
    let missing: Vec<&str> = betas.iter().copied().filter(|beta| !all.contains(beta)).collect();
    all.extend(missing);
    if let Ok(value) = HeaderValue::from_str(&all.join(",")) {
        headers.insert("anthropic-beta", value);
    }
}
