//! What the router remembers of one conversation. It holds no conversation text.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub memory: super::decision::Memory,
}
