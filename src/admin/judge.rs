//! The Judge: what it is asked, and trial runs that route nothing.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Error, State,
    extract::Body,
    rights::{Reader, Writer},
};
use crate::{
    judge::{Evidence, PROMPT, RUBRIC},
    proxy::{Placement, status::judge_names},
};

pub(super) async fn describe(shared: State, _: Reader) -> Json<Value> {
    let settings = shared.proxy.settings();
    let (source, custom, built_in) = match settings.decision_service {
        Some(_) => ("service", None, RUBRIC),
        None => ("chat", settings.judge_prompt.as_deref(), PROMPT),
    };
    Json(json!({
        "source": source,
        "routes": judge_names(&settings),
        "custom": custom.is_some(),
        "rubric": custom.unwrap_or(built_in),
    }))
}

pub(super) async fn test(shared: State, Writer(rights): Writer) -> Json<Value> {
    let judged = shared.proxy.try_judge(rights.caller, Evidence::sample()).await;
    Json(json!({
        "ok": judged.verdict.is_ok(),
        "verdict": judged.verdict.as_ref().ok(),
        "hold": judged.verdict.as_ref().err(),
        "by": judged.by,
        "elapsed_ms": judged.elapsed.as_millis(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Worker {
    task: String,
    model: Option<String>,
    #[serde(default)]
    orchestrated: bool,
}

pub(super) async fn preview(
    shared: State,
    Writer(rights): Writer,
    Body(Worker { task, model, orchestrated }): Body<Worker>,
) -> Answer<Placement> {
    if task.trim().is_empty() {
        return Err(Error::bad_request("`task` is empty: give the worker's prompt"));
    }
    let model = model.as_deref().unwrap_or("auto");
    Ok(Json(shared.proxy.preview_placement(rights.caller, &task, model, orchestrated).await?))
}
