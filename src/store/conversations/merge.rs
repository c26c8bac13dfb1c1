//! Joins the changes that two replicas made to one record since they last agreed on it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::record::Record;
use crate::conversation::Conversation;

/// Fields of the routing state that only ever grow by addition.
const TALLIES: [&str; 4] = ["calls", "unknown_calls", "cost", "older_spend"];
/// What says which entry of a list this is: a turn, or a worker's spend.
const IDENTIFIERS: [&str; 2] = ["/record/id", "/worker"];

/// Where both changed one value in ways that cannot be joined, ours stands.
pub(super) fn records(base: &Record, ours: &Record, theirs: &Record) -> Record {
    let renamed = if ours.named > theirs.named { ours } else { theirs };
    Record {
        names: renamed.names.clone(),
        named: renamed.named,
        seen: ours.seen.max(theirs.seen),
        latest: if ours.latest == base.latest { theirs.latest } else { ours.latest },
        conversation: conversations(&base.conversation, &ours.conversation, &theirs.conversation),
    }
}

fn conversations(base: &Conversation, ours: &Conversation, theirs: &Conversation) -> Conversation {
    if ours == base {
        return theirs.clone();
    }
    let merged = values("", &json!(base), &json!(ours), &json!(theirs));
    Conversation::deserialize(merged).unwrap_or_else(|_| ours.clone())
}

fn values(field: &str, base: &Value, ours: &Value, theirs: &Value) -> Value {
    if ours == base {
        return theirs.clone();
    }
    match (ours, theirs) {
        _ if theirs == base => ours.clone(),
        (Value::Number(_), Value::Number(_)) if TALLIES.contains(&field) => {
            let [base, ours, theirs] = [base, ours, theirs].map(|it| it.as_i64().unwrap_or(0));
            theirs.saturating_add(ours.saturating_sub(base)).into()
        }
        // With no key in common, they are two variants of an enum.
        (Value::Object(our), Value::Object(their))
            if our.keys().any(|it| their.contains_key(it)) =>
        {
            let keys = our.keys().chain(their.keys().filter(|it| !our.contains_key(*it)));
            let merged = keys.map(|key| (key, values(key, &base[key], &ours[key], &theirs[key])));
            merged.filter(|(key, it)| !it.is_null() || ours.get(key).is_some()).collect()
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            lists(base.as_array().map_or(&[], Vec::as_slice), ours, theirs).into()
        }
        _ => ours.clone(),
    }
}

fn lists(base: &[Value], ours: &[Value], theirs: &[Value]) -> Vec<Value> {
    if ours.iter().chain(theirs).all(|it| identifier(it).is_some()) {
        let kept = theirs.iter().filter_map(|their| match (twin(base, their), twin(ours, their)) {
            (base, Some(our)) => Some(values("", base.unwrap_or(&Value::Null), our, their)),
            (Some(_), None) => None,
            (None, None) => Some(their.clone()),
        });
        let added = ours.iter().filter(|it| twin(base, it).or(twin(theirs, it)).is_none());
        kept.chain(added.cloned()).collect()
    } else if ours.len() == theirs.len() && ours.last().is_some_and(is_identified) {
        // A pair whose second half is the entry.
        let base = |at| base.get(at).unwrap_or(&Value::Null);
        (0..ours.len()).map(|at| values("", base(at), &ours[at], &theirs[at])).collect()
    } else if let (Some(added), true) = (ours.strip_prefix(base), theirs.starts_with(base)) {
        let new = added.iter().filter(|it| !theirs[base.len()..].contains(it));
        theirs.iter().chain(new).cloned().collect()
    } else {
        ours.to_vec()
    }
}

fn twin<'a>(list: &'a [Value], entry: &Value) -> Option<&'a Value> {
    list.iter().find(|it| identifier(it) == identifier(entry))
}

fn is_identified(entry: &Value) -> bool {
    identifier(entry).is_some()
}

fn identifier(entry: &Value) -> Option<&Value> {
    let entry = entry.as_array().and_then(|pair| pair.last()).unwrap_or(entry);
    IDENTIFIERS.iter().find_map(|field| entry.pointer(field))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::{Id, NanoUsd},
        orchestrate::Task,
    };

    #[test]
    fn a_parents_step_and_its_workers_spend_both_survive() {
        let turn = |route, spends| json!({"record": {"id": 1}, "route": route, "spends": spends});
        let row = |worker, cost| json!([7, {"worker": worker, "cost": cost}]);
        let base = json!({"turns": [turn("a", json!([row("w", 10)]))]});
        let ours = json!({"turns": [turn("b", json!([row("w", 15)])), {"record": {"id": 2}}]});
        let theirs = json!({"turns": [turn("a", json!([row("w", 15), row("x", 3)]))]});
        assert_eq!(
            values("", &base, &ours, &theirs),
            json!({"turns": [turn("b", json!([row("w", 20), row("x", 3)])), {"record": {"id": 2}}]})
        );
    }

    #[test]
    fn a_tasks_spend_adds_up() {
        let after = |costs: &[i64]| {
            let mut task = Task::new(true);
            for cost in costs {
                task.add_spend(Id(1), Some("call"), Some(NanoUsd(*cost)));
            }
            json!(task)
        };
        let merged = values("", &after(&[1]), &after(&[1, 20]), &after(&[1, 300]));
        assert_eq!(merged, after(&[1, 20, 300]));
    }

    #[test]
    fn lists_join_by_what_each_side_did() {
        let turns = |ids: &[u8]| ids.iter().map(|id| json!({"record": {"id": id}})).collect();
        for [base, ours, theirs, merged] in [
            [json!([1]), json!([1, 2]), json!([1, 3]), json!([1, 3, 2])],
            [json!([1]), json!([1, 2]), json!([1, 2, 3]), json!([1, 2, 3])],
            [json!([1, 2]), json!([2, 3]), json!([2, 4]), json!([2, 3])],
            [turns(&[1, 2]), turns(&[2, 3]), turns(&[1, 2, 4]), turns(&[2, 4, 3])],
            [json!("A"), json!({"B": 1}), json!({"C": 2}), json!({"B": 1})],
        ] {
            assert_eq!(values("", &base, &ours, &theirs), merged);
        }
    }
}
