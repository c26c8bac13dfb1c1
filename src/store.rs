//! Everything that outlives a request: conversations, the ledger and keys.

pub mod database;
mod dollars;
pub mod keys;
pub mod ledger;
