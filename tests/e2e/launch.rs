//! `run` and `connect`, with a shell standing in for the agent. tests/clients has the real ones.
#![cfg(unix)]

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use shift_router::domain::{Api, Purpose};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::harness::{Rig, soon};

/// The program, with the rig's router as the running one and its simulator as provider `own`.
fn router(rig: &Rig, home: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shift-router"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path());
    command.env("SHIFT_ROUTER_URL", rig.url(""));
    command.env("SHIFT_ROUTER_PROVIDERS__OWN__BASE_URL", rig.sim.url());
    command.args(arguments).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

async fn first_line(child: &mut Child) -> String {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    soon(lines.next_line()).await.unwrap().unwrap()
}

async fn end(child: Child) -> (Option<i32>, String) {
    let Output { status, stderr, .. } = soon(child.wait_with_output()).await.unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

fn question(text: &str) -> Value {
    json!({"model": "auto", "messages": [{"role": "user", "content": text}]})
}

const AGENT: [&str; 4] = ["--", "sh", "-c", "echo $OPENAI_BASE_URL; read _; exit 7"];

#[tokio::test]
async fn a_run_on_a_shared_router_is_told_only_its_own_spend() {
    let (rig, home) = (Rig::start("").await, TempDir::new().unwrap());
    let mut child = router(&rig, &home, &["run"]).args(AGENT).spawn().unwrap();
    let url = first_line(&mut child).await + "/chat/completions";
    let own = rig.http.post(url).json(&question("SIM_FAST")).send().await.unwrap();
    own.bytes().await.unwrap();
    let cost = |purpose| rig.next_call(move |call| call.purpose == purpose);
    let spent =
        cost(Purpose::Judge).await.cost.unwrap() + cost(Purpose::Client).await.cost.unwrap();
    rig.post(Api::Chat, &question("SIM_SMART")).send().await.unwrap().bytes().await.unwrap();

    let (code, said) = end(child).await;
    assert_eq!(code, Some(7));
    let opening = format!("shift-router: 1 call (1 fast, 0 smart) cost {spent}, ");
    assert!(said.starts_with(&opening), "{said}");
}

#[tokio::test]
async fn routes_given_as_flags_get_a_router_of_their_own_that_keeps_off_the_screen() {
    let (rig, home) = (Rig::start("").await, TempDir::new().unwrap());
    let flags = ["run", "--fast", "own/little", "--smart", "own/big"];
    let mut child = router(&rig, &home, &flags).args(AGENT).spawn().unwrap();
    let url = first_line(&mut child).await + "/chat/completions";
    let answer = rig.http.post(&url).json(&question("SIM_SMART")).send().await.unwrap();
    assert_eq!(answer.headers()["x-shift-route"], "own/big");

    // It ends with its agent, so no other command may take it for the running router.
    let mut status = router(&rig, &home, &["connect", "claude", "--model", "own/big"]);
    let printed = soon(status.env_remove("SHIFT_ROUTER_URL").output()).await.unwrap().stdout;
    assert!(String::from_utf8(printed).unwrap().contains("No router is running"));

    let (_, said) = end(child).await;
    assert!(said.contains("1 call (0 fast, 1 smart); the cost is unknown"), "{said}");
    assert!(!said.contains("upgrade"), "{said}");
    assert!(rig.http.post(&url).send().await.unwrap_err().is_connect());
}

#[tokio::test]
async fn signals_reach_the_agent_and_its_death_shows_in_the_exit_code() {
    let (rig, home) = (Rig::start("").await, TempDir::new().unwrap());
    for (script, code) in [
        ("kill -s TERM $PPID; exec sleep 60", 143),
        ("trap 'exit 9' HUP; kill -s HUP $PPID; while :; do sleep 0.05; done", 9),
        ("kill -s INT $PPID; exec sleep 60", 130),
    ] {
        let child = router(&rig, &home, &["run", "sh", "-c", script]).spawn().unwrap();
        let (ended, said) = end(child).await;
        assert_eq!(ended, Some(code), "{script}: {said}");
        assert!(said.contains("no calls"), "{said}");
    }
    let child = router(&rig, &home, &["run", "no-such-agent"]).spawn().unwrap();
    let (ended, said) = end(child).await;
    assert!(ended == Some(127) && said.contains("cannot run no-such-agent"), "{said}");
}

#[tokio::test]
async fn connect_asks_the_running_router_and_never_prints_a_key() {
    let config = r#"
        models."sim/large".context_window = 250000
        providers.plain = { base_url = "$URL", api = "chat" }
        tiers.fast.routes = ["plain/small"]
    "#;
    let (rig, home) = (Rig::start(config).await, TempDir::new().unwrap());
    let mut connect = router(&rig, &home, &["connect", "codex"]);
    let output = soon(connect.env("SHIFT_ROUTER_API_KEY", "sr-secret").output()).await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let url = format!("base_url = \"{}\"", rig.url("/v1"));
    for line in [&url, "model_context_window = 250000", "env_key"] {
        assert!(printed.contains(line), "{printed}");
    }
    assert!(!printed.contains("sr-secret"), "{printed}");
}
