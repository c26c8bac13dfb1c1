//! Placing workers outside an orchestrated turn.

use serde_json::json;
use shift_router::{
    domain::Api,
    simulator::{Answer, Script},
};

use crate::harness::{Agent, Rig};

const JOB: &str = "Find out why the nightly build fails on the arm runners.";

fn worker(model: &str, name: &str) -> Agent {
    Agent::new(Api::Chat, true).model(model).session(name).header("x-parent-session-id", "parent")
}

fn placement(capability: &str) -> Answer {
    Answer::text(json!({"tier": "fast", "capability": capability, "depth": "higher"}).to_string())
}

#[tokio::test]
async fn a_worker_is_placed_once_and_never_moves_its_parent() {
    let mut rig = Rig::start("").await;
    let mut parent = Agent::new(Api::Chat, true).session("parent");
    parent.say(&rig, "Look around.").await;
    rig.sim.queue_judge(placement("analytical"));
    let mut worker = worker("some-default-model", "w");
    let first = worker.say(&rig, JOB).await;
    assert_eq!((first.shift("step"), first.shift("tier")), ("worker", "smart"));
    assert_eq!(parent.say(&rig, "Thanks.").await.outline(), "200 fast stay");

    assert_eq!(worker.clone().model("fast").peek(&rig).await.shift("tier"), "fast");

    rig = rig.restart("routing.mode = 'off'").await;
    let resumed = worker.say(&rig, "Now check the other runners.").await;
    assert_eq!(
        (resumed.shift("route"), resumed.shift("decision")),
        ("sim/large", first.shift("decision"))
    );
    assert_eq!(rig.sim.judge_calls().len(), 3);
}

#[tokio::test]
async fn what_the_caller_named_is_kept() {
    let rig = Rig::start("").await;
    Agent::new(Api::Chat, true).session("parent").say(&rig, "Look around.").await;
    for (model, route) in
        [("smart", "sim/large"), ("sim/other", "sim/other"), ("backup", "sim/backup")]
    {
        assert_eq!(worker(model, model).say(&rig, JOB).await.shift("route"), route);
    }
    assert_eq!(rig.sim.judge_calls().len(), 1);
}

#[tokio::test]
async fn a_worker_that_cannot_be_placed_keeps_its_parents_route() {
    let rig = Rig::start("judge.routes = ['sim/judge']").await;
    Agent::new(Api::Chat, true).session("parent").say(&rig, "SIM_SMART").await;
    rig.sim.queue_judge(placement("insufficient_context"));
    rig.sim.queue_judge(Script::error(500, "api_error", "down"));
    for name in ["w1", "w2"] {
        assert_eq!(worker("auto", name).say(&rig, JOB).await.outline(), "200 smart hold");
    }
}

#[tokio::test]
async fn a_slots_route_fails_over_inside_its_tier() {
    let rig = Rig::start("workers.slots.bounded = 'sim/backup'").await;
    rig.sim.queue_judge(placement("bounded"));
    rig.sim.queue("backup", Script::error(503, "overloaded_error", "busy"));
    assert_eq!(worker("auto", "w").say(&rig, JOB).await.status, 200);
    assert_eq!(rig.models_called(), ["backup", "small"]);
}

#[tokio::test]
async fn under_an_auto_route_the_slots_are_its_familys_and_effort_is_judged_apart() {
    let rig = Rig::start("").await;
    let model = "sim/claude-opus-5-5@auto";
    Agent::new(Api::Chat, true).model(model).session("parent").say(&rig, "Look around.").await;
    rig.sim.queue_judge(placement("bounded"));
    let placed = worker(model, "w").say(&rig, JOB).await;
    assert_eq!((placed.shift("route"), placed.shift("effort")), ("sim/claude-haiku-5-5", "high"));
}

#[tokio::test]
async fn a_fork_keeps_the_route_and_the_inserts_of_its_parent() {
    let rig = Rig::start("").await;
    let mut parent = Agent::new(Api::Chat, true).tool("task", &["prompt"]).session("parent");
    parent.say(&rig, "SIM_SMART Rework the parser.").await;
    let mut fork = Agent { body: parent.body.clone(), ..worker("auto", "fork") };
    let forked = fork.say(&rig, JOB).await;
    assert_eq!((forked.shift("step"), forked.shift("route")), ("worker", "sim/large"));
    let sent = rig.sim.forwarded();
    assert!(sent[1].messages().starts_with(sent[0].messages()));
}
