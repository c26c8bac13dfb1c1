//! A request translated to another API, adapted there, and translated back.
#![no_main]

use bytes::Bytes;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use shift_router::wire::{request::Request, translate};
use shift_router_fuzz::{adapt, is_json, mutate, reparse, split};

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate(data, size, max_size, seed)
});

fuzz_target!(|input: &[u8]| {
    let Some((mut knobs, body)) = split(input) else { return };
    let Ok(request) = Request::parse(knobs.api, Bytes::copy_from_slice(body)) else { return };
    assert!(translate::estimate_tokens(&request) > 0);
    let (to, options, was_json) = (knobs.other_api(), knobs.translation(), is_json(body));
    let Ok(translated) = translate::request(&request, to, &options) else { return };
    assert_eq!(translated.body, translate::request(&request, to, &options).unwrap().body);
    for name in &translated.dropped {
        assert!(http::HeaderValue::from_str(name).is_ok(), "{name:?}");
    }

    let Some(there) = reparse(to, translated.body, was_json) else { return };
    assert_eq!((&*there.model(), there.is_stream()), (options.model, request.is_stream()));
    reparse(to, adapt(&there, &mut knobs).body.to_bytes(), was_json);
    if let Ok(back) = translate::request(&there, knobs.api, &options) {
        reparse(knobs.api, back.body, was_json);
    }
});
