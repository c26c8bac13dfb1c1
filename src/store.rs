//! Everything that outlives a request: conversations, the ledger and keys.
