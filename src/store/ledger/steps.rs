//! Each turn with its calls one by one, for `replay`.

use super::{Filter, History, filter::CONDITION, rows::read_usage};
use crate::{
    domain::{DecisionRecord, NanoUsd, Outcome, Route, Tier, Timestamp, Usage},
    store::database::{DatabaseError, Row, values},
};

/// A turn that did not wait for its verdict can have a call on record from before its decision.
const SLACK_MS: u64 = 3_600_000;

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
    /// Streams the period's turns one conversation after another, each oldest first. The
    /// conversations that have any are followed from `run_up`, which is earlier.
    pub async fn each_turn_in_full(
        &self,
        filter: &Filter,
        run_up: Timestamp,
        mut visit: impl FnMut(&DecisionRecord, &[Step]),
    ) -> Result<(), DatabaseError> {
        // Calls have no index by decision, so the two kinds of row are sorted together instead.
        // Numbering the turns first makes that a sort of integers.
        let sql = format!(
            "WITH turn AS MATERIALIZED (\
                SELECT id, at, ROW_NUMBER() OVER (ORDER BY key, conversation, at, id) AS place \
                FROM decisions WHERE ($1 IS NULL OR key = $1) AND at >= $4 AND at < $3 \
                AND step = 'turn' \
                AND conversation IN (SELECT conversation FROM decisions WHERE {CONDITION})) \
             SELECT NULL AS record, calls.at AS ended, duration_ms, tier, route, outcome, \
                first_output_ms, input, cache_read, cache_write, cache_write_1h, output, reasoning, \
                cost, place \
             FROM calls CROSS JOIN turn WHERE turn.id = decision AND purpose = 'client' \
                AND step <> 'side' AND calls.at >= (SELECT MIN(at) FROM turn) - {SLACK_MS} \
             UNION ALL SELECT record, 0, {} place \
             FROM turn CROSS JOIN decisions WHERE decisions.id = turn.id \
             ORDER BY place, ended",
            "NULL, ".repeat(12),
        );
        let (mut turn, mut steps) = (None, Vec::new());
        let mut connection = self.database.connect().await?;
        let values = filter.values().into_iter().chain(values![run_up]);
        let read = connection.each(&sql, values, |row| {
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
