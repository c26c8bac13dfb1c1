//! Calls to providers: connections, credentials, and what each route's past replies have taught.

mod ask;
mod body;
mod candidate;
mod connections;
mod connector;
mod headers;
mod http1;
mod models;

use std::{collections::HashMap, sync::Arc};

pub use ask::{Ask, Asked, repair_helped};
pub use body::{broken_connection, discard_tail, read_body};
pub use candidate::{CallerAuth, Candidate};
pub use connections::{Connections, ReplyBody};
pub use connector::{CaFileError, install_crypto};
pub use headers::{authorization, pass_to_client, pass_to_provider};
use http::HeaderMap;
use parking_lot::RwLock;
use url::Url;

use crate::{
    config::{Config, Target},
    domain::{Api, Route, Timestamp},
    failover::{self, Cooldown, Health},
    wire::{
        adapt::{Repairs, RouteRepair},
        error::Failure,
        splice::Spliced,
    },
};

const MAX_REPAIRED_ROUTES: usize = 1024;

pub struct Upstream {
    pub connections: Connections,
    health: RwLock<Health>,
    repairs: RwLock<HashMap<Route, Repairs>>,
}

/// One HTTP request to a provider, before its credential is added.
pub struct Outgoing {
    pub url: Url,
    /// Decides how the key is sent.
    pub api: Api,
    pub headers: HeaderMap,
    pub body: Spliced,
}

impl Upstream {
    pub fn new(config: &Config) -> Result<Self, CaFileError> {
        let connections = Connections::new(config)?;
        Ok(Self { connections, health: RwLock::default(), repairs: RwLock::default() })
    }

    /// Resolves when the status line arrives. Dropping the future or the body cancels the call.
    pub async fn send(
        &self,
        candidate: &Candidate,
        outgoing: Outgoing,
    ) -> Result<http::Response<ReplyBody>, Failure> {
        let Outgoing { url, api, mut headers, body } = outgoing;
        headers::complete(&mut headers, candidate, api);
        self.connections.send(&url, headers, body).await
    }

    /// Each target under each of its credentials: in the order given, and cooling ones last.
    /// `spread` picks which of a provider's credentials comes first.
    pub fn candidates<'a>(
        &self,
        targets: impl IntoIterator<Item = &'a Arc<Target>>,
        caller: &CallerAuth,
        spread: u64,
        now: Timestamp,
    ) -> Vec<Candidate> {
        let all = targets.into_iter().flat_map(|target| Candidate::all(target, caller, spread));
        let mut candidates: Vec<_> = all.collect();
        let health = self.health.read();
        failover::order(&mut candidates, |candidate| health.cooling_until(&candidate.key, now));
        candidates
    }

    pub fn cooling_until(&self, candidate: &Candidate, now: Timestamp) -> Option<Timestamp> {
        self.health.read().cooling_until(&candidate.key, now)
    }

    /// Cools the route if the failure is its fault.
    pub fn blame(
        &self,
        candidate: &Candidate,
        failure: &Failure,
        began: Timestamp,
        config: &Config,
    ) -> Option<Cooldown> {
        let key = candidate.key.clone();
        self.health.write().fail(key, failure, began, Timestamp::now(), &config.failover)
    }

    /// Ends a cooldown that began before this successful attempt did.
    pub fn praise(&self, candidate: &Candidate, began: Timestamp) -> bool {
        self.health.write().succeed(&candidate.key, began)
    }

    pub fn with_health<R>(&self, act: impl FnOnce(&mut Health) -> R) -> R {
        act(&mut self.health.write())
    }

    pub fn repairs(&self, route: &Route) -> Repairs {
        self.repairs.read().get(route).cloned().unwrap_or_default()
    }

    pub fn remember(&self, route: &Route, repair: RouteRepair) {
        let mut repairs = self.repairs.write();
        if repairs.len() < MAX_REPAIRED_ROUTES || repairs.contains_key(route) {
            repairs.entry(route.clone()).or_default().add(repair);
            tracing::info!(%route, ?repair, "the provider refused a request; adapting from now on");
        }
    }

    /// For a new config, under which a route may lead somewhere else.
    pub fn forget_repairs(&self) {
        self.repairs.write().clear();
    }
}
