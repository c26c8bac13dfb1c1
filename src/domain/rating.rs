use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::UnknownName;

/// How the tier and effort suited the task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Rating {
    Appropriate,
    TooHigh,
    TooLow,
    Unknown,
}

impl Rating {
    pub const ALL: [Self; 4] = [Self::Appropriate, Self::TooHigh, Self::TooLow, Self::Unknown];
    pub const NAMES: &[&str] = &["appropriate", "too_high", "too_low", "unknown"];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl fmt::Display for Rating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Takes `too_low`, `too-low` and `Too low` alike.
impl FromStr for Rating {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let name = text.trim().to_lowercase().replace([' ', '-'], "_");
        let known = Self::ALL.into_iter().find(|rating| rating.as_str() == name);
        known.ok_or_else(|| UnknownName { found: text.to_owned(), expected: Self::NAMES })
    }
}

impl TryFrom<String> for Rating {
    type Error = UnknownName;

    fn try_from(text: String) -> Result<Self, UnknownName> {
        text.parse()
    }
}
