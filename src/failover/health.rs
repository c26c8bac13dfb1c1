//! The cooldown ladder.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    config,
    domain::{ErrorClass, Route, Timestamp},
    wire::error::Failure,
};

/// Azure asks for a day's wait on a per-minute limit.
const LONGEST_HINT: Duration = Duration::from_mins(16);
/// A broken connection says little about the next one.
const TRANSIENT: Duration = Duration::from_secs(15);
/// Clients can name any model and bring any key.
const MAX_ENTRIES: usize = 4096;

/// Limits belong to an account, so one key's failures say nothing about another's.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RouteKey {
    pub route: Route,
    /// A hash that tells credentials apart.
    pub credential: u64,
}

/// It outlives its deadline, so that the next failure climbs from `rung`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cooldown {
    pub until: Timestamp,
    /// The failure that set `until`.
    pub class: ErrorClass,
    /// The latest failure.
    pub failed_at: Timestamp,
    /// 0 until a failure uses the ladder.
    pub rung: u32,
    /// When the wait of `rung` ends. Attempts begun before then belong to the same burst.
    pub rung_until: Timestamp,
}

impl Cooldown {
    fn merged(self, other: Self) -> Self {
        Self {
            failed_at: self.failed_at.max(other.failed_at),
            rung: self.rung.max(other.rung),
            rung_until: self.rung_until.max(other.rung_until),
            ..if other.until > self.until { other } else { self }
        }
    }
}

/// Every route that has failed and not answered since.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Health {
    cooldowns: HashMap<RouteKey, Cooldown>,
}

impl Health {
    /// The route's cooldown after this failure; none if the failure is not the route's fault.
    pub fn fail(
        &mut self,
        key: RouteKey,
        failure: &Failure,
        attempt_began: Timestamp,
        now: Timestamp,
        config: &config::Failover,
    ) -> Option<Cooldown> {
        use ErrorClass::*;
        let lasting = |wait: Duration| Cooldown {
            until: now + wait.min(config.max),
            class: failure.class,
            failed_at: now,
            rung: 0,
            rung_until: Timestamp::default(),
        };
        let climbing_from = |lowest: u32| {
            let next =
                |it: &Cooldown| it.rung.saturating_add((attempt_began >= it.rung_until).into());
            let rung = self.cooldowns.get(&key).map_or(1, next).max(lowest).max(1);
            let cooldown = lasting(config.base.saturating_mul(4u32.saturating_pow(rung - 1)));
            Cooldown { rung, rung_until: cooldown.until, ..cooldown }
        };
        let cooldown = match (failure.class, failure.wait) {
            _ if failure.lacks_feature() => return None,
            (Quota | Balance | ModelUnavailable, _) => climbing_from(config.start_attempts_4xx),
            (RateLimit, Some(hint)) => lasting(hint.min(LONGEST_HINT)),
            (RateLimit | Server | Overloaded, _) => climbing_from(1),
            (Connection | Timeout | Empty, _) => lasting(TRANSIENT),
            (ContextOverflow | BadRequest | Auth | ContentFilter, _) => return None,
        };
        Some(self.merge(key, cooldown))
    }

    /// Whether this success cleared a cooldown. An attempt begun in the very millisecond of the
    /// failure may have come before it, and clears nothing.
    pub fn succeed(&mut self, key: &RouteKey, attempt_began: Timestamp) -> bool {
        self.cooldowns.get(key).is_some_and(|it| attempt_began > it.failed_at)
            && self.cooldowns.remove(key).is_some()
    }

    pub fn cooling_until(&self, key: &RouteKey, now: Timestamp) -> Option<Timestamp> {
        self.cooldowns.get(key).map(|it| it.until).filter(|until| *until > now)
    }

    /// Forgets a route's failures under every credential, and says whether it had any.
    pub fn reset(&mut self, route: &Route) -> bool {
        self.cooldowns.extract_if(|key, _| key.route == *route).count() > 0
    }

    /// Adds what another replica saw. The later deadline and the higher rung win.
    pub fn merge(&mut self, key: RouteKey, cooldown: Cooldown) -> Cooldown {
        if self.cooldowns.len() >= MAX_ENTRIES && !self.cooldowns.contains_key(&key) {
            let first_due = self.iter().min_by_key(|(_, it)| it.until).map(|(key, _)| key.clone());
            if let Some(key) = first_due {
                self.cooldowns.remove(&key);
            }
        }
        *self.cooldowns.entry(key).and_modify(|it| *it = it.merged(cooldown)).or_insert(cooldown)
    }

    /// Takes in how the health that replicas share has changed. A route that we have not touched
    /// since `before` becomes as it is `after`; one that we have keeps our news as well as theirs.
    pub fn follow(&mut self, before: &Self, after: &Self) {
        let changed = |key: &RouteKey| before.cooldowns.get(key) != after.cooldowns.get(key);
        self.cooldowns.retain(|key, ours| !changed(key) || before.cooldowns.get(key) != Some(ours));
        for (key, theirs) in after.iter().filter(|(key, _)| changed(key)) {
            self.merge(key.clone(), *theirs);
        }
    }

    /// Expired cooldowns included, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&RouteKey, &Cooldown)> {
        self.cooldowns.iter()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{ErrorClass::*, *};

    const MINUTE: u64 = 60_000;

    fn key(credential: u64) -> RouteKey {
        RouteKey { route: "acme/small".parse().unwrap(), credential }
    }

    fn fail(
        health: &mut Health,
        class: ErrorClass,
        hint: Option<u64>,
        began: u64,
        now: u64,
    ) -> Option<Cooldown> {
        let failure = Failure { wait: hint.map(Duration::from_millis), ..Failure::new(class, "") };
        health.fail(
            key(0),
            &failure,
            Timestamp(began),
            Timestamp(now),
            &config::Failover::default(),
        )
    }

    /// The waits when each failure comes just as the last cooldown ends.
    fn waits(class: ErrorClass, hint: Option<u64>) -> Vec<u64> {
        let (mut health, mut now) = (Health::default(), 0);
        let next = || {
            let until = fail(&mut health, class, hint, now, now)?.until.0;
            Some(until - std::mem::replace(&mut now, until))
        };
        std::iter::from_fn(next).take(40).collect()
    }

    #[test]
    fn each_class_has_its_ladder() {
        for class in [RateLimit, Server, Overloaded] {
            assert_eq!(waits(class, None)[..6], [1, 4, 16, 64, 256, 360].map(|n| n * MINUTE));
        }
        for class in [Quota, Balance, ModelUnavailable] {
            assert_eq!(waits(class, Some(38_000))[..4], [16, 64, 256, 360].map(|n| n * MINUTE));
        }
        for class in [Connection, Timeout, Empty] {
            assert_eq!(waits(class, None), [15_000; 40]);
        }
        for class in [ContextOverflow, BadRequest, Auth, ContentFilter] {
            assert!(waits(class, Some(1000)).is_empty());
        }
        assert_eq!(waits(Server, None)[39], 360 * MINUTE);
        assert_eq!(waits(RateLimit, Some(1394)), [1394; 40]);
        assert_eq!(waits(RateLimit, Some(86_400_000)), [16 * MINUTE; 40]);
    }

    #[test]
    fn only_an_attempt_begun_after_the_failure_clears_it() {
        let mut health = Health::default();
        fail(&mut health, Quota, None, 90, 100);
        assert_eq!(
            [99, 100, 101].map(|at| health.succeed(&key(0), Timestamp(at))),
            [false, false, true]
        );
        assert_eq!(health.cooling_until(&key(0), Timestamp(102)), None);
        assert_eq!(fail(&mut health, Server, None, 200, 200).unwrap().rung, 1);
    }

    #[test]
    fn a_broken_connection_neither_shortens_nor_forgets_a_ladder() {
        let mut health = Health::default();
        fail(&mut health, Quota, None, 0, 0);
        let cooldown = fail(&mut health, Connection, None, 5, 5).unwrap();
        assert_eq!((cooldown.class, cooldown.until.0, cooldown.rung), (Quota, 16 * MINUTE, 3));
    }

    #[test]
    fn credentials_cool_apart_and_reset_together() {
        let mut health = Health::default();
        let cooldown = fail(&mut health, Server, None, 0, 0).unwrap();
        assert_eq!(health.cooling_until(&key(1), Timestamp(1)), None);
        assert_eq!(health.cooling_until(&key(0), Timestamp(MINUTE)), None);
        health.merge(key(1), cooldown);
        assert!(health.reset(&key(0).route));
        assert_eq!(health.iter().count(), 0);
    }

    #[test]
    fn a_full_table_drops_the_cooldown_due_first() {
        let mut health = Health::default();
        let cooldown = fail(&mut health, Server, None, 0, 0).unwrap();
        for n in 1..=MAX_ENTRIES as u64 {
            health.merge(key(n), Cooldown { until: Timestamp(MINUTE + n), ..cooldown });
        }
        assert_eq!(health.iter().count(), MAX_ENTRIES);
        assert_eq!(health.cooling_until(&key(0), Timestamp(0)), None);
    }

    proptest! {
        #[test]
        fn a_burst_of_429s_climbs_one_rung(
            began in prop::collection::vec(0..=50u64, 1..40),
            gap in 0..2 * MINUTE,
        ) {
            let mut health = Health::default();
            let mut start = 0;
            for rung in 1..=3 {
                let fail_one = |(n, at): (usize, &u64)| {
                    fail(&mut health, RateLimit, None, start + at, start + 50 + n as u64 * gap).unwrap()
                };
                let cooldowns: Vec<_> = began.iter().enumerate().map(fail_one).collect();
                prop_assert!(cooldowns.iter().all(|it| it.rung == rung));
                start = cooldowns.last().unwrap().until.0;
            }
        }

        #[test]
        fn of_two_hints_the_later_deadline_wins(a in 1..16 * MINUTE, b in 1..16 * MINUTE, gap in 0..5000u64) {
            let mut health = Health::default();
            fail(&mut health, RateLimit, Some(a), 0, 0);
            fail(&mut health, RateLimit, Some(b), 0, gap);
            prop_assert_eq!(health.cooling_until(&key(0), Timestamp(gap)), Some(Timestamp(a.max(gap + b))));
        }
    }

    #[test]
    fn following_other_replicas_loses_neither_their_news_nor_ours() {
        let health = |until: Option<u64>| {
            let key = RouteKey { route: "acme/small".parse().unwrap(), credential: 0 };
            let (class, zero) = (ErrorClass::Server, Timestamp(0));
            let blank = Cooldown { until: zero, class, failed_at: zero, rung: 0, rung_until: zero };
            let entry = until.map(|until| (key, Cooldown { until: Timestamp(until), ..blank }));
            Health { cooldowns: entry.into_iter().collect() }
        };
        for (case, before, after, ours, expected) in [
            ("failed there", None, Some(5), None, Some(5)),
            ("cleared there", Some(5), None, Some(5), None),
            ("cleared here", Some(5), Some(5), None, None),
            ("cleared there and failed anew", Some(9), Some(5), Some(9), Some(5)),
            ("cleared there, failed again here", Some(5), None, Some(9), Some(9)),
            ("failed in both", None, Some(5), Some(9), Some(9)),
        ] {
            let mut ours = health(ours);
            ours.follow(&health(before), &health(after));
            assert_eq!(ours, health(expected), "{case}");
        }
    }
}
