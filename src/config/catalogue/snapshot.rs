//! Writes `config/prices.tsv` from the genai-prices crate, and holds the two to the same answers.

use std::{
    collections::BTreeSet,
    fmt::Write,
    path::Path,
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde_json::Value;

use super::{Entry, Rate, Rule, find};
use crate::{
    config::{ServicePreset, presets, tests::pin},
    domain::{Price, Timestamp, Usage},
};

fn lists() -> BTreeSet<&'static str> {
    let of_presets = presets().values().flat_map(|preset| &preset.prices).map(String::as_str);
    of_presets.chain([ServicePreset::TypeSafe.as_str()]).collect()
}

/// The crate exposes neither its match rules nor its rates, so they are read from its package.
fn crate_data() -> Value {
    let arguments = ["metadata", "--format-version=1", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = items(&metadata["packages"]).find(|it| it["name"] == "genai-prices").unwrap();
    let manifest = Path::new(package["manifest_path"].as_str().unwrap());
    serde_json::from_slice(&std::fs::read(manifest.with_file_name("data/prices.json")).unwrap())
        .unwrap()
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn plain(rule: Rule) -> Rule {
    match rule {
        Rule::Equals(text) => Rule::Equals(text.to_lowercase()),
        Rule::StartsWith(text) => Rule::StartsWith(text.to_lowercase()),
        Rule::EndsWith(text) => Rule::EndsWith(text.to_lowercase()),
        Rule::Contains(text) => Rule::Contains(text.to_lowercase()),
        Rule::And(rules) => Rule::And(rules.into_iter().map(plain).collect()),
        Rule::Or(rules) => Rule::Or(rules.into_iter().map(plain).collect()),
        Rule::Not(rule) => Rule::Not(Box::new(plain(*rule))),
        // The regex crate has no look-ahead.
        Rule::Regex(pattern) => match pattern.strip_prefix("^(?!") {
            Some(rest) => Rule::Not(Box::new(plain(Rule::Regex(format!("^(?:{rest}"))))),
            None => Rule::Regex(regex::Regex::new(&pattern).unwrap().to_string()),
        },
    }
}

fn rates(model: &Value, prices: &Value, constraint: &Value) -> Vec<Rate> {
    let unix = |text: String| text.parse::<jiff::Timestamp>().unwrap().as_second() as u64;
    let time =
        |name: &str| Some(unix(format!("1970-01-02T{}", constraint[name].as_str()?)) % 86_400);
    let tiers = prices.as_object().unwrap().values().flat_map(|price| items(&price["tiers"]));
    let steps: BTreeSet<_> = tiers.map(|tier| tier["start"].as_u64()).chain([None]).collect();
    // No prices at all means unknown, unless the name says free.
    let free = model["id"].as_str().unwrap().ends_with(":free").then_some(0.0);
    let rate = |over: Option<u64>| {
        let each = |name: &str| {
            let price = prices.get(name)?;
            let tier = items(&price["tiers"]).rfind(|tier| tier["start"].as_u64() <= over);
            price.as_f64().or_else(|| tier.map_or(&price["base"], |it| &it["price"]).as_f64())
        };
        Rate {
            from: constraint["start_date"].as_str().map(|date| unix(format!("{date}T00:00Z"))),
            daily: time("start_time").zip(time("end_time")),
            over,
            price: each("input_mtok").or(free).map(|input| Price {
                input,
                output: each("output_mtok").unwrap_or(0.0),
                cache_read: each("cache_read_mtok"),
                cache_write: each("cache_write_mtok"),
                cache_write_1h: each("cache_write_1h_mtok"),
            }),
        }
    };
    steps.into_iter().map(rate).collect()
}

#[test]
#[ignore = "needs cargo and its copy of the genai-prices package"]
fn the_price_table_is_current() {
    let mut table = String::from(
        "# Generated from the genai-prices crate (MIT, Pydantic Services Inc.). Do not edit:\n\
         # REGENERATE=1 cargo test --lib price_table -- --ignored\n",
    );
    let data = crate_data();
    for list in lists() {
        for model in items(&items(&data).find(|it| it["id"] == list).unwrap()["models"]) {
            let rule = plain(serde_json::from_value(model["match"].clone()).unwrap());
            let rates = match &model["prices"] {
                Value::Array(all) => all
                    .iter()
                    .flat_map(|it| rates(model, &it["prices"], &it["constraint"]))
                    .collect(),
                prices => rates(model, prices, &Value::Null),
            };
            let entry = Entry { context_window: model["context_window"].as_u64(), rates };
            let [rule, entry] = [serde_json::to_string(&rule), serde_json::to_string(&entry)];
            writeln!(table, "{list}\t{}\t{}", rule.unwrap(), entry.unwrap()).unwrap();
        }
    }
    pin("config/prices.tsv", |_| table.clone());
}

#[test]
fn costs_agree_with_genai_prices_at_any_hour_and_prompt_size() {
    let calculator = Calculator::bundled();
    let mut compared = 0;
    for list in lists() {
        let provider = calculator.providers().find(|it| it.id() == list).unwrap();
        let stride = if list == "openrouter" { 10 } else { 1 };
        for model in provider.models().step_by(stride) {
            let entry = find(&[list], model.id());
            // 2025, and then 02:00, 12:00 and 20:00 UTC on a day in 2027.
            let times = [1_750_000_000, 1_798_768_800, 1_798_804_800, 1_798_833_600];
            for (seconds, input) in times.into_iter().flat_map(|it| [(it, 900), (it, 400_000)]) {
                let usage = Usage {
                    input,
                    cache_read: 700,
                    cache_write: 300,
                    output: 50,
                    ..Usage::default()
                };
                let theirs = genai_prices::Usage::from([
                    (UsageKey::INPUT_TOKENS, usage.prompt() as f64),
                    (UsageKey::CACHE_READ_TOKENS, 700.0),
                    (UsageKey::CACHE_WRITE_TOKENS, 300.0),
                    (UsageKey::OUTPUT_TOKENS, 50.0),
                ]);
                let request = PriceRequest::new(model.id(), &theirs)
                    .with_provider_id(list)
                    .with_timestamp(UNIX_EPOCH + Duration::from_secs(seconds));
                let Ok(theirs) = calculator.calculate(&request) else { continue };
                let at = Timestamp(seconds * 1000);
                let ours = entry.as_ref().and_then(|it| it.price(usage.prompt(), at));
                let by_token = theirs.input_price + theirs.output_price;
                let cost = ours.map_or(0.0, |price| price.cost(&usage).usd());
                let own_model = provider.models().any(|it| it.id() == theirs.model_id);
                if own_model && (ours.is_some() || theirs.input_price > 0.0) {
                    assert!((cost - by_token).abs() < 1e-8, "{model:?} {cost} {theirs:?}");
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 4000, "{compared}");
}
