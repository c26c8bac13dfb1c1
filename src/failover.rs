//! Which route to try next, and for how long to avoid one that failed. No I/O, no clock.

mod health;

pub use health::{Cooldown, Health, RouteKey};

use crate::{
    domain::{ErrorClass, Timestamp},
    wire::error::Failure,
};

/// What follows a failed attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// The next route in the tier.
    Route,
    /// A route that may fit the request, in the smart tier if need be.
    LargerRoute,
    /// A route that has what the request needs, in the smart tier if need be.
    AblerRoute,
    /// The client gets the error.
    Stop,
}

pub fn next(failure: &Failure) -> Next {
    use ErrorClass::*;
    match failure.class {
        _ if failure.lacks_feature() => Next::AblerRoute,
        Quota | Balance | ModelUnavailable | RateLimit | Server | Overloaded => Next::Route,
        Connection | Timeout | Empty => Next::Route,
        ContextOverflow => Next::LargerRoute,
        BadRequest | Auth | ContentFilter => Next::Stop,
    }
}

/// Healthy routes in the order given, then cooling ones, the first due first. None is left out.
pub fn order<T>(candidates: &mut [T], cooling_until: impl Fn(&T) -> Option<Timestamp>) {
    // Asking once each keeps the order total while other requests change a route's health.
    candidates.sort_by_cached_key(cooling_until);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cooling_routes_go_last_by_deadline() {
        let mut routes = [("a", Some(9)), ("b", None), ("c", Some(5)), ("d", None)];
        order(&mut routes, |(_, until)| until.map(Timestamp));
        assert_eq!(routes.map(|(name, _)| name), ["b", "d", "c", "a"]);
    }
}
