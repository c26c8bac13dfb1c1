use Api::{Chat, Messages, Responses};
use proptest::prelude::*;

use super::*;

fn call(id: &str) -> Value {
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": id, "function": {"name": "t", "arguments": "{}"}}]})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": "ok"})
}

fn say(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn strip(api: Api, history: Value, foreign_below: usize) -> Value {
    let request = request(api, &json!({history_key(api): history}));
    let mut splice = Splice::new(request.document());
    strip_foreign_reasoning(&mut splice, &request, |index| index < foreign_below);
    value(&splice.finish())[history_key(api)].take()
}

#[test]
fn reasoning_content_is_kept_filled_or_removed() {
    let history = json!([call("a"), {"role": "assistant", "content": "x", "reasoning_content": "real"},
        {"role": "assistant", "content": "x", "reasoning": "moved"}]);
    for (name, expected) in [
        ("deepseek/deepseek-v4-pro", json!(["", "real", "moved"])),
        ("acme/deepseek-v4-pro", json!(["", "real", "moved"])),
        ("moonshot/kimi-k3", json!([" ", "real", "moved"])),
        ("groq/deepseek-r1-distill", json!([null, null, null])),
        ("acme/small", json!([null, "real", null])),
    ] {
        let sent = route(name).history(Chat, history.clone());
        assert_eq!(json!([0, 1, 2].map(|at| &sent[at]["reasoning_content"])), expected, "{name}");
    }
}

#[test]
fn unsigned_calls_get_the_placeholder_and_signed_ones_keep_theirs() {
    let signed = |text: &str| json!({"google": {"thought_signature": text}});
    let native = json!({"role": "assistant", "tool_calls": [{"id": "a", "extra_content": signed("real")}, {"id": "b"}]});
    let sent = route("gemini/gemini-3.8-flash").history(Chat, json!([call("c"), native]));
    assert_eq!(
        sent[0]["tool_calls"][0]["extra_content"],
        signed("skip_thought_signature_validator")
    );
    assert_eq!(sent[1], native);
    assert_eq!(
        route("gemini/gemini-2.5-pro").history(Chat, json!([call("c")])),
        json!([call("c")])
    );
}

#[test]
fn foreign_reasoning_goes_whole_and_native_reasoning_stays() {
    let (thinking, text) =
        (json!({"type": "thinking", "signature": "s"}), json!({"type": "text", "text": "x"}));
    let both = say("assistant", json!([thinking, text]));
    let history =
        json!([both, say("assistant", json!([{"type": "redacted_thinking", "data": "d"}])), both]);
    assert_eq!(strip(Messages, history, 2), json!([say("assistant", json!([text])), both]));

    let item = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "e"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "c"});
    let expected = json!([{"type": "function_call", "call_id": "c"}, item, call]);
    assert_eq!(strip(Responses, json!([item, call, item, call]), 2), expected);

    let chat = json!({"role": "assistant", "reasoning_content": "r", "reasoning_details": [1], "tool_calls": [{"id": "a", "extra_content": {}}]});
    let expected =
        json!([{"role": "assistant", "reasoning_content": "r", "tool_calls": [{"id": "a"}]}, chat]);
    assert_eq!(strip(Chat, json!([chat, chat]), 1), expected);
}

#[test]
fn wrapped_reasoning_reaches_no_provider() {
    let (seal, route) = ("shift-router:chat:e30=", route("acme/small"));
    let text = json!({"type": "text", "text": "x"});
    let blocks = json!([{"type": "thinking", "signature": seal}, {"type": "redacted_thinking", "data": seal}, text]);
    assert_eq!(
        route.history(Messages, json!([say("assistant", blocks)])),
        json!([say("assistant", json!([text]))])
    );

    let items = json!([{"type": "reasoning", "encrypted_content": seal}, {"type": "function_call", "id": "fc_1"}]);
    assert_eq!(route.history(Responses, items), json!([{"type": "function_call"}]));

    let chat = json!([{"role": "assistant", "reasoning_details": [{"data": seal}], "tool_calls": [{"extra_content": {"google": {"thought_signature": seal}}}]}]);
    assert_eq!(route.history(Chat, chat), json!([{"role": "assistant", "tool_calls": [{}]}]));
}

#[test]
fn unsigned_thinking_and_empty_text_do_not_reach_claude() {
    let text = json!({"type": "text", "text": "x"});
    let blocks = json!([{"type": "thinking", "thinking": "t", "signature": ""}, {"type": "text", "text": "\n"}, text]);
    let history = json!([say("assistant", ""), say("assistant", blocks)]);
    let expected = json!([say("assistant", json!([text]))]);
    assert_eq!(route("anthropic/claude-opus-5-5").history(Messages, history.clone()), expected);
    assert_eq!(route("acme/small").history(Messages, history.clone()), history);
}

#[test]
fn a_refused_id_is_replaced_alike_in_call_and_result() {
    let long = "x".repeat(86);
    for (name, id, length) in [
        ("mistral/m", "functions.Bash:0", 9),
        ("openai/gpt-4o", &long, 26),
        ("acme/claude-opus-5", "a:0", 26),
    ] {
        let sent = route(name).history(Chat, json!([call(id), result(id), call("abcDEF123")]));
        assert_eq!(sent[0]["tool_calls"][0]["id"], sent[1]["tool_call_id"]);
        assert_eq!(sent[1]["tool_call_id"].as_str().unwrap().len(), length);
        assert_eq!(sent[2], call("abcDEF123"));
    }
    let blocks = json!([
        say("assistant", json!([{"type": "tool_use", "id": "a:0"}])),
        say("user", json!([{"type": "tool_result", "tool_use_id": "a:0"}]))
    ]);
    let sent = route("anthropic/claude-opus-5").history(Messages, blocks);
    assert_eq!(sent[0]["content"][0]["id"], sent[1]["content"][0]["tool_use_id"]);
    assert_ne!(sent[0]["content"][0]["id"], "a:0");

    let items = json!([{"type": "function_call", "id": "toolu_1", "call_id": long}, {"type": "function_call_output", "call_id": long}]);
    let sent = route("openai/gpt-6-sol").history(Responses, items);
    assert_eq!((sent[0].get("id"), &sent[0]["call_id"]), (None, &sent[1]["call_id"]));
    assert_ne!(sent[0]["call_id"], long);
}

#[test]
fn roles_order_and_content_take_forms_that_the_route_accepts() {
    let sent = route("mistral/m").history(
        Chat,
        json!([say("developer", "a"), result("abcDEF123"), say("assistant", ""), say("user", "b")]),
    );
    assert_eq!(
        sent,
        json!([
            say("system", "a"),
            result("abcDEF123"),
            say("assistant", "Done."),
            say("user", "b")
        ])
    );

    let parts = json!([{"type": "text", "text": "a\n"}, {"type": "text", "text": "b"}]);
    let sent = route("zai/glm-5.3").history(Chat, json!([call("a"), say("assistant", parts)]));
    assert_eq!([&sent[0]["content"], &sent[1]["content"]], ["", "a\nb"]);

    let history = json!([say("user", "a"), say("system", "b")]);
    assert_eq!(
        route("anthropic/claude-haiku-4-5").history(Messages, history),
        json!([say("user", "a"), say("user", "b")])
    );
}

fn any_entry() -> impl Strategy<Value = Value> {
    let thinking = |signature: &str| json!({"type": "thinking", "signature": signature});
    prop::sample::select(vec![
        call("functions.Bash:0"),
        result("functions.Bash:0"),
        say("user", "a"),
        say("developer", "a"),
        say("system", "a"),
        say("assistant", ""),
        say("assistant", json!([thinking(""), {"type": "text", "text": ""}])),
        say("assistant", json!([thinking("s"), {"type": "tool_use", "id": "a:0"}])),
        say("assistant", json!([thinking("shift-router:x"), {"type": "text", "text": "a"}])),
        json!({"role": "system", "content": [], "output_config": {"effort": "low"}}),
        json!({"type": "reasoning", "encrypted_content": "shift-router:x"}),
        json!({"type": "function_call", "id": "x", "call_id": ""}),
        json!({"role": "assistant", "tool_calls": [1, null], "content": 2}),
        json!(null),
    ])
}

proptest! {
    #[test]
    fn a_history_that_grew_extends_what_was_sent(
        history in prop::collection::vec(any_entry(), 1..12),
        cut: prop::sample::Index,
        api in prop::sample::select(Api::ALL),
        name in prop::sample::select(&["mistral/m", "deepseek/deepseek-v4-pro", "gemini/gemini-4-neon", "anthropic/claude-haiku-4-5", "anthropic/claude-opus-5", "openai/gpt-6-sol"][..]),
    ) {
        let route = route(name).at(Effort::High);
        let earlier = route.history(api, json!(history[..cut.index(history.len())])).to_string();
        let later = route.history(api, json!(history)).to_string();
        prop_assert!(later.starts_with(&earlier[..earlier.len() - 1]), "{earlier} {later}");
    }
}
