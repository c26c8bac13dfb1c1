use std::{
    fs::File,
    io::{BufRead, BufReader},
};

use flate2::read::GzDecoder;

use super::*;
use crate::wire::request::Role;

/// The main agent's steps: the API, the body, and whether it starts a turn.
pub(super) fn steps(run: &str) -> impl Iterator<Item = (Api, Value, bool)> {
    let path = format!("{}/tests/fixtures/agents/{run}.jsonl.gz", env!("CARGO_MANIFEST_DIR"));
    BufReader::new(GzDecoder::new(File::open(path).unwrap())).lines().filter_map(|line| {
        let mut line: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let api = *Api::ALL.iter().find(|api| line["path"].to_string().contains(api.path()))?;
        let is_new = line["expect"] == "new_turn";
        (is_new || line["expect"] == "continuation").then(|| (api, line["body"].take(), is_new))
    })
}

/// Each state that each delegating turn went through, such as `pending done`.
fn lives(run: &str, tool: &str) -> Vec<String> {
    let mut lives: Vec<Vec<&str>> = Vec::new();
    let (mut task, mut turn_start) = (Task::default(), None);
    for (api, body, is_new) in steps(run) {
        let request = parse(api, &body);
        if is_new {
            assert_eq!(offered(&request, &KNOWN), Some(tool), "{run}");
            task = Task::default();
            turn_start = request.messages().rposition(|it| it.role == Role::User);
            lives.push(Vec::new());
        }
        task.observe(&request, turn_start, &KNOWN);
        let summary = task.summary(&Orchestration::default());
        assert_eq!(summary.rounds, states(&summary).iter().sum::<u32>(), "{run}");
        for (count, name) in states(&summary).iter().zip(["pending", "done", "failed", "unknown"]) {
            lives.last_mut().unwrap().extend(std::iter::repeat_n(name, *count as usize));
        }
    }
    lives.iter().filter(|it| !it.is_empty()).map(|it| it.join(" ")).collect()
}

#[test]
fn the_workers_of_recorded_agents_are_followed_to_their_end() {
    let (good, bad) = ("pending done", "pending failed");
    let runs: [(&str, &str, &[&str]); 8] = [
        ("opencode", "task", &["done", "failed"]),
        ("pi", "subagent", &["done", "failed"]),
        ("cline", "spawn_agent", &["done", "failed"]),
        ("codex", "spawn_agent", &[good, bad]),
        ("claude", "Agent", &[good, bad, "failed"]),
        ("dsh", "subagent", &[good, bad, good]),
        ("dsh-native", "subagent", &[good, bad, good]),
        ("qwen-deleg", "agent", &[good, bad, "failed", good]),
    ];
    for (run, tool, expected) in runs {
        assert_eq!(lives(run, tool), expected, "{run}");
    }
}
