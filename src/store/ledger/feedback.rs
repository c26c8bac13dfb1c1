//! People's ratings of decisions. They hold no text and never change routing.

mod render;
mod report;

use std::{fmt, str::FromStr};

pub use report::{Classes, Conclusion, FeedbackGroup, FeedbackReport, GearAdvice};
use serde::{Deserialize, Serialize};

use super::{History, RatedDecision};
use crate::{
    domain::{Id, Timestamp, UnknownName},
    store::database::{DatabaseError, Value, values},
};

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

#[derive(Debug, thiserror::Error)]
pub enum RateError {
    #[error("there is no decision {0}: the id is wrong, or it is older than store.retention")]
    NotFound(Id),
    #[error("decision {0} cannot be rated: the request that was sent did not match it")]
    NotApplied(Id),
    #[error("decision {0} has no rating to clear")]
    NotRated(Id),
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

impl History {
    /// Sets or changes a rating, or clears it with `None`. Flush first to rate a fresh decision.
    pub async fn rate(
        &self,
        key: Option<&str>,
        id: Id,
        rating: Option<Rating>,
        now: Timestamp,
    ) -> Result<RatedDecision, RateError> {
        let found = self.decision(key, id).await?.ok_or(RateError::NotFound(id))?;
        match rating {
            Some(_) if !found.decision.applied => return Err(RateError::NotApplied(id)),
            None if found.rating.is_none() => return Err(RateError::NotRated(id)),
            _ => {}
        }
        // The snapshot is kept for good, so it keeps no words.
        let mut snapshot = found.decision.clone();
        snapshot.why.clear();
        if let Some(verdict) = &mut snapshot.verdict {
            verdict.reason = None;
        }
        let sql = "INSERT INTO ratings (decision, at, key, rating, rated_at, record) \
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (decision) \
                   DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at";
        let name = rating.map(Rating::as_str);
        let row = values![id, snapshot.at, &snapshot.key, name, now, Value::json(&snapshot)];
        self.database.connect().await?.execute(sql, row).await?;
        Ok(RatedDecision { rating, ..found })
    }
}
