//! The records in memory, bounded overall and for each key.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use lru::LruCache;

use super::{
    Handle, Store,
    needles::{Needles, Purpose},
    record::{Identity, Name, Record},
};
use crate::domain::{Id, Timestamp};

/// Each applies to live conversations and, apart from them, to snapshots and response ids, so
/// that the latter never push out the former.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub per_key: usize,
    pub overall: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { per_key: 10_000, overall: 40_000 }
    }
}

#[derive(Default)]
pub(super) struct Table {
    pub limits: Limits,
    store: Weak<Store>,
    tenants: HashMap<Arc<str>, Tenant>,
    names: HashMap<Name, Handle>,
    /// The size of each pool over all keys.
    totals: [usize; 2],
}

struct Tenant {
    /// Indexed by [`pool_of`].
    pools: [LruCache<Id, Handle>; 2],
    needles: [Needles; Purpose::ALL.len()],
}

const LIVE: usize = 0;
const TICK: Duration = Duration::from_millis(1);

fn pool_of(handle: &Handle) -> usize {
    if handle.is_live() { LIVE } else { 1 }
}

impl Table {
    pub fn new(store: Weak<Store>) -> Self {
        Self { store, ..Self::default() }
    }

    /// Makes a record, which takes its names from whatever had them.
    pub fn create(&mut self, identity: Identity, mut record: Record) -> Handle {
        record.named = self.outranking(&record.names, record.named);
        let handle = self.restore(identity, record);
        handle.mark_changed();
        handle
    }

    /// Takes in a record that was made earlier or elsewhere.
    pub fn restore(&mut self, identity: Identity, record: Record) -> Handle {
        let handle = Handle::new(identity, record, self.store.clone());
        self.insert(&handle);
        handle
    }

    fn insert(&mut self, handle: &Handle) {
        let (pool, Limits { per_key, overall }) = (pool_of(handle), self.limits);
        self.index(handle);
        let records = &mut self.tenant(handle.key()).pools[pool];
        let is_new = records.put(handle.id(), handle.clone()).is_none();
        let is_full = records.len() > per_key;
        self.totals[pool] += usize::from(is_new);
        let over = if is_full {
            self.tenants.get(handle.key())
        } else if self.totals[pool] > overall {
            self.tenants.values().max_by_key(|tenant| tenant.pools[pool].len())
        } else {
            None
        };
        if let Some(oldest) = over.and_then(|it| Some(it.pools[pool].peek_lru()?.1.clone())) {
            self.remove(&oldest);
        }
    }

    pub fn find(&self, name: Name, now: Timestamp) -> Option<Handle> {
        self.holder(name).filter(|it| !it.view(|record| record.is_expired(now)))
    }

    /// Whatever has the name, however old.
    pub fn holder(&self, name: Name) -> Option<Handle> {
        self.names.get(&name).cloned()
    }

    pub fn get(&self, key: &str, id: Id) -> Option<Handle> {
        self.tenants.get(key)?.pools.iter().find_map(|pool| pool.peek(&id)).cloned()
    }

    /// Puts a record last in line for eviction.
    pub fn promote(&mut self, handle: &Handle) {
        if let Some(tenant) = self.tenants.get_mut(handle.key()) {
            tenant.pools[pool_of(handle)].promote(&handle.id());
        }
    }

    /// Gives a record new names, and returns those of its old ones that still led to it.
    pub fn rename(&mut self, handle: &Handle, names: Vec<Name>, now: Timestamp) -> Vec<Name> {
        let named = self.outranking(&names, now.max(handle.view(|it| it.named) + TICK));
        let held = self.unindex(handle);
        handle.edit(|record| (record.names, record.named) = (names, named));
        self.index(handle);
        held
    }

    /// Replaces a record's contents with news from another replica.
    pub fn overwrite(&mut self, handle: &Handle, replace: impl FnOnce(&Record) -> Record) {
        self.unindex(handle);
        let mut record = handle.0.record.lock();
        *record = replace(&record);
        drop(record);
        if self.get(handle.key(), handle.id()).is_some() {
            self.index(handle);
        }
    }

    pub fn all(&self) -> Vec<Handle> {
        let pools = self.tenants.values().flat_map(|tenant| &tenant.pools);
        pools.flatten().map(|(_, handle)| handle.clone()).collect()
    }

    pub fn drop_expired(&mut self, now: Timestamp) {
        let pools = self.tenants.values().flat_map(|tenant| &tenant.pools);
        let is_expired = |handle: &&Handle| handle.view(|record| record.is_expired(now));
        let oldest = pools.flat_map(|it| it.iter().rev().map(|it| it.1).take_while(is_expired));
        for handle in oldest.cloned().collect::<Vec<_>>() {
            self.remove(&handle);
        }
    }

    /// `now`, or later if that is what it takes to win the names. Replicas' clocks differ.
    fn outranking(&self, names: &[Name], now: Timestamp) -> Timestamp {
        let holders = names.iter().filter_map(|name| self.names.get(name));
        holders.map(|it| it.view(|record| record.named) + TICK).fold(now, Timestamp::max)
    }

    fn index(&mut self, handle: &Handle) {
        let (names, named) = handle.view(|record| (record.names.clone(), record.named));
        for name in names {
            if self.names.get(&name).is_none_or(|it| it.view(|record| record.named <= named)) {
                self.names.insert(name, handle.clone());
            }
        }
    }

    fn unindex(&mut self, handle: &Handle) -> Vec<Name> {
        let mut held = handle.view(|record| record.names.clone());
        held.retain(|name| self.names.get(name).is_some_and(|it| it.id() == handle.id()));
        for name in &held {
            self.names.remove(name);
        }
        held
    }

    pub fn needles(&mut self, key: &Arc<str>, purpose: Purpose, now: Timestamp) -> &mut Needles {
        let needles = &mut self.tenant(key).needles[purpose as usize];
        needles.expire(purpose.lifetime(), now);
        needles
    }

    /// Each key's conversations, most recently used first.
    pub fn live(&self, key: Option<&str>) -> impl Iterator<Item = impl Iterator<Item = &Handle>> {
        let tenants =
            self.tenants.iter().filter(move |(it, _)| key.is_none_or(|key| key == &***it));
        tenants.map(|(_, tenant)| tenant.pools[LIVE].iter().map(|(_, handle)| handle))
    }

    fn remove(&mut self, handle: &Handle) {
        self.unindex(handle);
        let pool = pool_of(handle);
        if let Some(tenant) = self.tenants.get_mut(handle.key())
            && tenant.pools[pool].pop(&handle.id()).is_some()
        {
            self.totals[pool] -= 1;
        }
    }

    fn tenant(&mut self, key: &Arc<str>) -> &mut Tenant {
        self.tenants.entry(key.clone()).or_insert_with(|| Tenant {
            pools: [LruCache::unbounded(), LruCache::unbounded()],
            needles: Default::default(),
        })
    }
}
