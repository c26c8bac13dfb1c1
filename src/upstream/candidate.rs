//! A route together with the credential that it would be called with.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use xxhash_rust::xxh3::xxh3_64;

use super::authorization;
use crate::{config::Target, domain::Api, failover::RouteKey};

/// Shorter keys are placeholders such as `none`, which ordinary words would match.
const MIN_SECRET_LEN: usize = 8;

/// The client's own provider key. Only a provider with `forward_client_key` ever receives it.
#[derive(Clone, Default)]
pub struct CallerAuth(Option<Arc<ClientKey>>);

struct ClientKey {
    secret: SecretString,
    /// The API in which it came as a bearer token. Anthropic takes OAuth tokens in no other way.
    bearer_in: Option<Api>,
}

impl CallerAuth {
    pub fn new(secret: &str, bearer_in: Option<Api>) -> Self {
        Self(Some(Arc::new(ClientKey { secret: secret.into(), bearer_in })))
    }
}

#[derive(Clone)]
enum Credential {
    None,
    Configured(usize),
    Forwarded(Arc<ClientKey>),
}

#[derive(Clone)]
pub struct Candidate {
    pub target: Arc<Target>,
    /// What health is kept under.
    pub key: RouteKey,
    credential: Credential,
}

impl Candidate {
    pub(super) fn all(
        target: &Arc<Target>,
        caller: &CallerAuth,
        spread: u64,
    ) -> impl Iterator<Item = Self> {
        let forwarded = caller.0.as_ref().filter(|_| target.provider.forward_client_key);
        let configured = if forwarded.is_some() { 0 } else { target.provider.credentials.len() };
        (0..configured.max(1)).map(move |turn| {
            let credential = match forwarded {
                Some(key) => Credential::Forwarded(key.clone()),
                None if configured == 0 => Credential::None,
                None => Credential::Configured((spread as usize % configured + turn) % configured),
            };
            let key = RouteKey { route: target.route.clone(), credential: 0 };
            let mut candidate = Self { target: target.clone(), key, credential };
            candidate.key.credential = candidate.secret().map_or(0, |it| xxh3_64(it.as_bytes()));
            candidate
        })
    }

    /// Who writes the reply. A client's own tokens rotate while its account stays the same.
    pub fn author(&self) -> RouteKey {
        let credential = if self.is_forwarded() { 0 } else { self.key.credential };
        RouteKey { route: self.key.route.clone(), credential }
    }

    pub fn is_forwarded(&self) -> bool {
        matches!(self.credential, Credential::Forwarded(_))
    }

    fn secret(&self) -> Option<&str> {
        match &self.credential {
            Credential::None => None,
            Credential::Configured(index) => self.target.provider.credentials.get(*index),
            Credential::Forwarded(key) => Some(&key.secret),
        }
        .map(ExposeSecret::expose_secret)
    }

    pub(super) fn auth_header(&self, api: Api) -> Option<(HeaderName, HeaderValue)> {
        let secret = self.secret()?;
        if let Credential::Forwarded(key) = &self.credential
            && key.bearer_in == Some(Api::Messages)
            && api == Api::Messages
        {
            return authorization("Bearer", secret);
        }
        self.target.provider.auth_header(api, secret)
    }

    /// An error without the key, which some providers quote back.
    pub fn scrub(&self, error: Bytes) -> Bytes {
        match self.secret().filter(|secret| secret.len() >= MIN_SECRET_LEN) {
            Some(secret) if memchr::memmem::find(&error, secret.as_bytes()).is_some() => {
                String::from_utf8_lossy(&error).replace(secret, "<redacted>").into()
            }
            _ => error,
        }
    }
}
