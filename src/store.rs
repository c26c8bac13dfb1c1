//! Everything that outlives a request: conversations, the ledger and keys.

pub mod conversations;
pub mod cooldowns;
pub mod database;
pub mod dollars;
pub mod keys;
pub mod ledger;
pub mod redis;

pub use self::redis::Redis;
