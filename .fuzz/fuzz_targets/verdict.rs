//! A model's own words: the Judge's verdict, an audit's review, and redaction.
#![no_main]

use libfuzzer_sys::fuzz_target;
use shift_router::{
    judge::{excerpt, parse_verdict, redact, redacted_line},
    orchestrate::audit::Review,
};
use shift_router_fuzz::split;

const CANARY: &str = "Zq7Xw2Lk9Vb4Nm6Rt8Yp3Hs5";

fuzz_target!(|input: &[u8]| {
    let Some((mut knobs, text)) = split(input) else { return };
    let text = String::from_utf8_lossy(text);
    if let Some(verdict) = parse_verdict(&text) {
        assert!(verdict.confidence.is_none_or(|it| (0.0..=1.0).contains(&it)));
        assert!(verdict.reason.as_deref().is_none_or(is_one_line));
        let plain = format!(r#"<think>tier: x</think>{text}"#);
        assert_eq!(parse_verdict(&plain), Some(verdict), "reasoning changed the verdict");
    }
    if let Review::Findings(findings) = Review::parse(&text, redact) {
        assert!(findings.iter().all(|it| is_one_line(it)));
    }

    // A key stays hidden whatever stands around it, and wherever the text is cut.
    let (before, after) = text.split_at(text.floor_char_boundary(knobs.below(text.len() + 1)));
    let planted = format!("{before} sk-{CANARY}{CANARY} {after}");
    let (head, tail) = (knobs.below(200), knobs.below(200));
    let line = redacted_line(&planted, head);
    assert!(line.chars().count() <= head && !line.contains(char::is_control));
    if !text.contains(&CANARY[..4]) {
        for shown in [redact(&planted), excerpt(&planted, head, tail), line] {
            assert!(!shown.contains(&CANARY[..4]), "{shown}");
        }
    }
});

fn is_one_line(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_control)
}
