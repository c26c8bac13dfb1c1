//! Each turn with its calls one by one, for `replay`.

use super::{Filter, History, filter::CONDITION, rows::read_usage};
use crate::{
    domain::{DecisionRecord, NanoUsd, Outcome, Route, Tier, Timestamp, Usage},
    store::database::{DatabaseError, Row},
};

/// A call that a client got the answer to.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub began: Timestamp,
    /// When it ended.
    pub at: Timestamp,
    pub tier: Option<Tier>,
    pub route: Route,
    /// Whether any of a reply arrived.
    pub answered: bool,
    pub usage: Option<Usage>,
    pub cost: Option<NanoUsd>,
}

impl History {
    /// Streams the period's turns one conversation after another, each oldest first.
    pub async fn each_turn_in_full(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&DecisionRecord, &[Step]),
    ) -> Result<(), DatabaseError> {
        // Calls have no index by decision, so the two kinds of row are sorted together instead.
        let turns = format!("FROM decisions WHERE {CONDITION} AND step = 'turn'");
        let sql = format!(
            "SELECT NULL AS record, calls.at AS ended, duration_ms, tier, route, outcome, \
                first_output_ms, input, cache_read, cache_write, cache_write_1h, output, reasoning, \
                cost, turn.key AS owner, turn.conversation AS history, turn.at AS opened, \
                turn.id AS opener \
             FROM calls CROSS JOIN (SELECT id, at, key, conversation {turns}) AS turn \
             WHERE turn.id = decision AND calls.at >= $2 AND purpose = 'client' AND step <> 'side' \
             UNION ALL SELECT record, 0, {} key, conversation, at, id {turns} \
             ORDER BY owner, history, opened, opener, ended",
            "NULL, ".repeat(12),
        );
        let (mut turn, mut steps) = (None, Vec::new());
        let mut connection = self.database.connect().await?;
        let read = connection.each(&sql, filter.values(), |row| {
            let Some(record) = row.get::<Option<String>>()? else {
                return read_step(row).map(|step| steps.push(step));
            };
            let next = serde_json::from_str(&record);
            let next = next.map_err(|error| DatabaseError::Unreadable(error.to_string()))?;
            if let Some(earlier) = turn.replace(next) {
                visit(&earlier, &steps);
            }
            steps.clear();
            Ok(())
        });
        read.await?;
        if let Some(last) = turn {
            visit(&last, &steps);
        }
        Ok(())
    }
}

fn read_step(row: &mut Row) -> Result<Step, DatabaseError> {
    let (at, duration) = (row.count()?, row.count()?);
    let (tier, route, outcome) = (row.optional()?, row.parsed()?, row.parsed::<Outcome>()?);
    Ok(Step {
        began: Timestamp(at.saturating_sub(duration)),
        at: Timestamp(at),
        tier,
        route,
        answered: row.unsigned()?.is_some() || outcome == Outcome::Complete,
        usage: read_usage(row)?,
        cost: row.money()?,
    })
}
