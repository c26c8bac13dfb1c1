use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Shape::*, *};
use crate::{config::Settings, domain::Api};

fn read(messages: &[Value]) -> (Step, Request) {
    let body = json!({"messages": messages, "tools": [{"name": "ls"}]}).to_string();
    let request = Request::parse(Api::Chat, body.into()).unwrap();
    (identify(&request, &HeaderMap::new(), &Clients::default()).unwrap(), request)
}

fn user(texts: &[&str]) -> Value {
    let parts: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
    json!({"role": "user", "content": parts})
}

fn reply(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn call() -> Value {
    json!({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ls"}}]})
}

fn result(text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": "c", "content": text})
}

fn result_with(result: &str, texts: &[&str]) -> Value {
    let mut message = user(texts);
    let parts = message["content"].as_array_mut().unwrap();
    parts.insert(0, json!({"type": "tool_result", "content": result}));
    message
}

#[test]
fn how_a_history_ends_decides_its_shape() {
    let image = json!({"role": "user", "content": [{"type": "image_url"}]});
    let carried = Side { carries_history: true };
    let done = || reply("Done.");
    let cases = [
        (vec![done(), user(&["next"])], NewTurn),
        (vec![done(), image.clone()], NewTurn),
        (vec![done(), user(&["next"]), reply("{")], NewTurn),
        (vec![done(), user(&["next"]), user(&["<skill>\nsteps\n</skill>"])], NewTurn),
        (vec![done(), user(&["why is `[SUGGESTION MODE:` sent?"])], NewTurn),
        (vec![done(), user(&["Background subagent runs are slow"])], NewTurn),
        (vec![done(), user(&["<system-reminder> never closes"])], NewTurn),
        (vec![call(), result("ok"), user(&["stop, do this"])], NewTurn),
        (vec![call(), result_with("no", &["[Request interrupted by user]", "this"])], NewTurn),
        (vec![call(), result_with("Tool execution aborted", &["do this"])], NewTurn),
        (
            vec![call(), result("ok"), user(&["<turn_aborted>x</turn_aborted>"]), image.clone()],
            NewTurn,
        ),
        (vec![call(), result("ok")], Continuation),
        (vec![call(), result("ok"), image], Continuation),
        (vec![call(), result_with("ok", &["Base directory for this skill: /x"])], Continuation),
        (vec![done(), user(&["<job_notification>over</job_notification>"])], Continuation),
        (
            vec![done(), user(&["<a-reminder><a-reminder>x</a-reminder>y</a-reminder>"])],
            Continuation,
        ),
        (vec![done(), user(&["Stop hook feedback:\nrun the tests"])], Continuation),
        (vec![done(), user(&["# 2 SEARCH/REPLACE blocks failed to match!"])], Continuation),
        (vec![done(), user(&["[SUGGESTION MODE: guess]"])], carried),
        (vec![call(), result_with("ok", &["CRITICAL: Respond with TEXT ONLY."])], carried),
        (vec![done(), user(&["Managed memory has TWO directories"]), call(), result("")], carried),
    ];
    for (tail, shape) in cases {
        let history = [vec![user(&["start"])], tail].concat();
        assert_eq!(read(&history).0.shape, shape, "{}", json!(history));
    }
}

#[test]
fn only_one_short_line_of_the_humans_is_a_command_line() {
    let long = "x".repeat(400);
    let cases: [(&[&str], _); 8] = [
        (&["\"router status\"\n"], Some("router status")),
        (&["<system-reminder>a</system-reminder>", " /router on"], Some("/router on")),
        (&["router on\n<system-reminder>\na\n</system-reminder>\n"], Some("router on")),
        (&["<user_input mode=\"act\">router off</user_input>"], Some("router off")),
        (&["router eco\n\n# *SEARCH/REPLACE block* Rules:\n\nEvery"], Some("router eco")),
        (&["router status\nand then fix it"], None),
        (&["router status", "and then fix it"], None),
        (&[&long], None),
    ];
    for (parts, line) in cases {
        let (step, request) = read(&[user(parts)]);
        assert_eq!(step.command_line(&request, &Clients::default()).as_deref(), line);
    }
    let (step, request) = read(&[user(&["router status"]), call(), result("router status")]);
    assert_eq!(step.command_line(&request, &Clients::default()), None);
}

#[test]
fn the_judge_reads_human_words_and_no_command_exchange() {
    let (step, request) = read(&[
        user(&["<local-command-stdout>x</local-command-stdout>", "plan it"]),
        reply("Looking."),
        result("secret"),
        reply("[shift-router] smart\n\nThe plan."),
        user(&["router status"]),
        reply("[shift-router]\nfast"),
        user(&["go \"ahead\"", "<system-reminder>be brief</system-reminder>"]),
    ]);
    let clients = Clients::default();
    assert_eq!(step.human_text(&request, &clients), "go \"ahead\"");
    assert_eq!(step.earlier_turns(&request, &clients, 2), [("plan it".into(), "The plan.".into())]);
}

#[test]
fn aiders_canned_exchanges_are_no_earlier_turns() {
    let messages = [
        user(&["An example."]),
        reply("An edit."),
        user(&["I switched to a new code base."]),
        reply("Ok."),
        user(&["plan it"]),
        reply("The plan."),
        user(&["I have *added these files to the chat* so"]),
        reply("Ok."),
        user(&["why\n\nReply in English.\n"]),
    ];
    let body = json!({"messages": messages}).to_string();
    let (request, clients) = (Request::parse(Api::Chat, body.into()).unwrap(), Clients::default());
    let step = identify(&request, &HeaderMap::new(), &clients).unwrap();
    assert_eq!(step.human_text(&request, &clients), "why");
    assert_eq!(step.earlier_turns(&request, &clients, 2), [("plan it".into(), "The plan.".into())]);
}

#[test]
fn tags_are_seen_through_gos_escapes() {
    let body = r#"{"input":"\u003csystem-reminder\u003ex\u003c/system-reminder\u003e\nhello"}"#;
    let request = Request::parse(Api::Responses, body.into()).unwrap();
    let step = identify(&request, &HeaderMap::new(), &Clients::default()).unwrap();
    assert_eq!(step.human_text(&request, &Clients::default()), "hello");
}

#[test]
fn a_fingerprint_holds_through_a_turn_and_changes_with_the_next() {
    let fingerprint = |history: &[Value]| read(history).0.turn.unwrap().fingerprint;
    let joined = json!({"role": "user", "content": "go\non"});
    let parts = user(&["<system-reminder>today</system-reminder>", "go", "on"]);
    let first = fingerprint(&[joined.clone(), call(), result("long"), parts.clone()]);
    let mut later = vec![parts.clone(), call(), result("[pruned]"), joined, call(), result("ok")];
    assert_eq!(fingerprint(&later), first);
    later.extend([reply("Done."), parts]);
    assert_ne!(fingerprint(&later), first);
}

#[test]
fn a_user_can_describe_a_client_and_ids_are_bounded_and_safe() {
    let provider = "[providers.local]\nbase_url = 'http://127.0.0.1:1/v1'\n";
    let load = |clients: &str| Settings::from_toml(&format!("{provider}{clients}"), &[]);
    let toml = "[clients.mine]\nsession = ['x-chat']\nside = ['body:metadata.kind=title']";
    let clients = load(toml).unwrap().clients;
    let body = r#"{"messages":[],"metadata":{"kind":"title"}}"#;
    let request = Request::parse(Api::Chat, body.into()).unwrap();
    let with_id = |id: &str| {
        let header = ("x-chat".parse().unwrap(), id.as_bytes().try_into().unwrap());
        identify(&request, &HeaderMap::from_iter([header]), &clients)
    };
    let step = with_id("é \"a").unwrap();
    assert_eq!((step.is_side(), step.ids.session.as_deref()), (true, Some("%C3%A9%20%22a")));
    let error = with_id(&"x".repeat(257)).err().unwrap();
    assert_eq!(error.to_string(), "`x-chat` is too long: an id may have at most 256 bytes");
    let error = load("[clients.mine]\nsession = ['x chat']").unwrap_err();
    assert!(error.to_string().contains("\"x chat\" is not a field"), "{error}");
}

proptest! {
    #[test]
    fn a_lone_message_of_any_text_is_a_turn(
        text in r#"(<task>|</task>|<a-reminder>|</a-reminder|<task |[<>/\\n \n"é]|\\u003c){0,12}"#,
    ) {
        let (step, request) = read(&[user(&[&text])]);
        prop_assert!(step.shape == NewTurn && step.turn.is_some());
        prop_assert!(step.human_text(&request, &Clients::default()).len() <= text.len());
    }
}
