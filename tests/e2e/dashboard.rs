//! The dashboard: how its files are served, and the scenarios of `ui/tests` in a real browser.

use std::{fs, path::Path};

use http::StatusCode;
use regex::Regex;
use shift_router::{
    config::{Environment, Sources},
    server::{Options, Server},
    simulator::{Answer, Received, Reply, Script, Simulator},
};
use tempfile::TempDir;

use crate::harness::{PROVIDER_KEY, Rig};

const CONFIG: &str = r#"# A comment that must survive.
server = { listen = "127.0.0.1:0", threads = 1, data_dir = "data" }
judge = { routes = ["sim/small"], timeout = "30s", speculate = false }
routing.cache.enabled = false
tiers.fast.routes = ["sim/small", "sim/small-backup"]
tiers.smart.routes = ["sim/large"]
models."sim/small".price = { input = 1.0, output = 4.0 }
models."sim/large".price = { input = 10.0, output = 40.0 }
providers.sim = { base_url = "$URL", api_key_env = "SIM_KEY", headers = { x-team = "header-secret" } }
providers.mute = { base_url = "$URL/mute" }
"#;

#[tokio::test]
async fn the_page_is_served_with_a_strict_policy_and_only_to_this_machine() {
    let rig = Rig::start("").await;
    for (path, media_type) in
        [("/ui", "text/html"), ("/ui/", "text/html"), ("/ui/app.js", "text/javascript")]
    {
        let response = rig.http.get(rig.url(path)).send().await.unwrap();
        let header = |name| response.headers()[name].to_str().unwrap();
        assert!(header("content-type").starts_with(media_type), "{path}");
        let policy = header("content-security-policy");
        for rule in ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"] {
            assert!(policy.contains(rule) && !policy.contains("unsafe"), "{policy}");
        }
        assert_eq!(header("x-content-type-options"), "nosniff");
    }
    for (request, status) in [
        (rig.http.get(rig.url("/ui/missing.js")), StatusCode::NOT_FOUND),
        (rig.http.post(rig.url("/ui")), StatusCode::METHOD_NOT_ALLOWED),
        (rig.http.get(rig.url("/ui")).header("host", "rebound.example"), StatusCode::FORBIDDEN),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}

/// A turn that says `VERDICT fast 0.7 reason END` is judged so, and `BUSY small` gets a 429 there.
fn scripted(request: &Received) -> Option<Reply> {
    if request.uri.path().contains("/mute/") {
        return Some(Script::error(500, "server_error", "no list today").into());
    }
    let prompt = request.api().and_then(|_| request.history().pop())?.text;
    if !request.is_judge() {
        let busy = prompt.ends_with(&format!("BUSY {}", request.model()));
        return busy.then(|| Script::error(429, "rate_limit_error", "slow down").into());
    }
    let verdict = Regex::new(r"VERDICT (\w+) ([\d.]+) (.*?) END").unwrap();
    let (_, [tier, confidence, reason]) = verdict.captures_iter(&prompt).last()?.extract();
    Some(Answer::verdict(tier.parse().ok()?, confidence.parse().ok()?, reason).into())
}

/// Runs one file of `ui/tests` against a router of its own.
async fn in_a_browser(scenario: &str) {
    let (sim, folder) = (Simulator::start().unwrap(), TempDir::new().unwrap());
    sim.respond_with(scripted);
    let file = folder.path().join("shift-router.toml");
    fs::write(&file, CONFIG.replace("$URL", &sim.url())).unwrap();
    let env = [("SIM_KEY", PROVIDER_KEY), ("SHIFT_ROUTER_ORCHESTRATION__MAX_ROUNDS", "1")];
    let sources = Sources {
        file: Some(file.clone()),
        env: Some(Environment::from_pairs(&env)),
        ..Sources::default()
    };
    let settings = sources.load().unwrap();
    let options = Options { sources: Some(sources), ..Options::default() };
    let server = Server::start(settings, options).await.unwrap();

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("ui/tests/{scenario}.js"));
    let output = tokio::process::Command::new("node")
        .arg(script)
        .env("SIGN_IN_LINK", server.admin().sign_in_link())
        .env("CONFIG_FILE", file)
        .env("PROVIDER_KEY", PROVIDER_KEY)
        .env("ROUTER_BINARY", env!("CARGO_BIN_EXE_shift-router"))
        .kill_on_drop(true)
        .output();
    let output = output.await.expect("node is on PATH");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
}

macro_rules! scenarios {
    ($($name:ident: $file:literal,)*) => {$(
        #[tokio::test]
        #[ignore = "needs chromium and node on PATH, and `npm ci` in ui/"]
        async fn $name() {
            in_a_browser($file).await;
        }
    )*};
}

scenarios! {
    settings_are_saved_obeyed_and_never_overwritten: "settings",
    the_page_the_cli_and_the_file_have_the_same_settings: "parity",
    decisions_arrive_live_as_text_and_can_be_rated: "decisions",
    traffic_shows_in_the_overview_and_a_session_can_be_steered: "traffic",
    keys_are_managed_and_sign_people_in: "access",
    every_page_works_in_both_languages_and_at_phone_width: "pages",
}
