//! Top-level parameters: the usage option, output cap, sampling, format and refused fields.

use super::{Quirks, Repairs, RouteRepair, Sampling, StructuredOutput, effort::Written};
use crate::{
    domain::Api,
    wire::{
        json::{Json, Kind, quote},
        request::{Request, Role},
        splice::Splice,
    },
};

pub(super) const SAMPLING_FIELDS: [&str; 3] = ["temperature", "top_p", "top_k"];

/// Asks a chat stream for its usage. Returns whether the client had not.
pub(super) fn ask_for_usage(splice: &mut Splice<'_>, request: &Request, quirks: &Quirks) -> bool {
    if request.api() != Api::Chat {
        return false;
    }
    let root = request.root();
    if quirks.stream_options == Some(false) {
        splice.remove(root, "stream_options");
        return false;
    }
    let options = root.get("stream_options");
    if !request.is_stream() || options.get("include_usage").as_bool() == Some(true) {
        return false;
    }
    match options.kind() {
        Kind::Object => splice.set(options, "include_usage", "true"),
        Kind::Absent | Kind::Null => {
            splice.set(root, "stream_options", r#"{"include_usage":true}"#)
        }
        _ => return false,
    }
    true
}

/// The output cap as it is sent.
#[derive(Clone, Copy, Default)]
pub(super) struct OutputCap {
    pub tokens: Option<u64>,
    pub lowered: bool,
}

/// The names that an API's output cap goes by, the one that wins first.
pub(super) fn cap_fields(api: Api) -> &'static [&'static str] {
    match api {
        Api::Chat => &["max_completion_tokens", "max_tokens"],
        Api::Responses => &["max_output_tokens"],
        Api::Messages => &["max_tokens"],
    }
}

pub(super) fn limit_output(
    splice: &mut Splice<'_>,
    request: &Request,
    quirks: &Quirks,
    ceiling: Option<u64>,
) -> OutputCap {
    let root = request.root();
    let wanted = quirks.cap_field.filter(|_| request.api() == Api::Chat).map(|it| it.as_str());
    let mut cap = OutputCap::default();
    for &name in cap_fields(request.api()) {
        let value = root.get(name);
        let asked = value.as_u64();
        let lower = ceiling.filter(|ceiling| *ceiling > 0 && asked > Some(*ceiling));
        if let Some(lower) = lower {
            splice.replace(value, lower.to_string());
        }
        match wanted {
            Some(wanted) if wanted != name && value.exists() => rename(splice, root, name, wanted),
            _ => {}
        }
        if cap.tokens.is_none() || (asked.is_some() && wanted == Some(name)) {
            cap = OutputCap { tokens: lower.or(asked), lowered: lower.is_some() };
        }
    }
    cap
}

/// If the new name already has a value, that one stands.
fn rename(splice: &mut Splice<'_>, object: Json<'_>, from: &str, to: &str) {
    if object.get(to).is_set() {
        return splice.remove(object, from);
    }
    for (key, _) in object.members().filter(|(key, _)| key.is(from)) {
        splice.remove(object, to);
        splice.replace(key, quote(to));
    }
}

pub(super) fn limit_sampling(
    splice: &mut Splice<'_>,
    request: &Request,
    quirks: &Quirks,
    repairs: &Repairs,
    written: &Written,
) {
    let root = request.root();
    let refused = match quirks.sampling {
        None => written.bars_sampling,
        Some(Sampling::Always) => false,
        Some(Sampling::WithoutEffort) => written.reasons == Some(true),
        Some(Sampling::ReasoningOff) => written.reasons != Some(false),
        Some(Sampling::Never) => true,
    };
    if refused {
        return SAMPLING_FIELDS.iter().for_each(|field| splice.remove(root, field));
    }
    if let Some(max) = quirks.max_temperature.filter(|max| max.is_finite())
        && root.get("temperature").as_f64() > Some(max)
    {
        splice.set(root, "temperature", max.to_string());
    }
    if repairs.has(RouteRepair::NoTopK) {
        splice.remove(root, "top_k");
    }
    if repairs.has(RouteRepair::TemperatureAlone) && root.get("temperature").is_set() {
        splice.remove(root, "top_p");
    }
}

pub(super) fn remove_refused(
    splice: &mut Splice<'_>,
    request: &Request,
    quirks: &Quirks,
    repairs: &Repairs,
) {
    let root = request.root();
    for field in repairs.dropped().filter(|field| field.is_harmless_in(request.api())) {
        splice.remove(root, field.as_str());
    }
    if request.api() == Api::Chat {
        for field in quirks.refused_fields.iter().flatten() {
            splice.remove(root, field);
        }
        for (from, to) in quirks.renamed_fields.iter().flatten().filter(|(from, to)| from != to) {
            rename(splice, root, from, to);
        }
    }
}

/// Where `response_format` cannot say what the reply must be, the system message does.
pub(super) fn limit_format(splice: &mut Splice<'_>, request: &Request, quirks: &Quirks) {
    let Some(support) = quirks.structured_output.filter(|_| request.api() == Api::Chat) else {
        return;
    };
    let root = request.root();
    let format = root.get("response_format");
    let has_schema = format.get("type").is("json_schema");
    match support {
        StructuredOutput::JsonObject if has_schema => {
            splice.replace(format, r#"{"type":"json_object"}"#)
        }
        StructuredOutput::None if request.wants_structured_output() => {
            splice.remove(root, "response_format");
        }
        _ => return,
    }
    let mut demand = String::from("Reply with one JSON object and nothing else.");
    let schema = format.get("json_schema").get("schema");
    if schema.is_set() {
        demand += " It must match this JSON schema: ";
        demand += &String::from_utf8_lossy(schema.raw());
    }
    let system = request.message(0).filter(|message| message.role == Role::System);
    match system.and_then(|message| message.texts().last()) {
        Some(text) => {
            let (end, quoted) = (text.span().end - 1, quote(&format!("\n\n{demand}")));
            splice.replace_range(end..end, &quoted[1..quoted.len() - 1]);
        }
        None => {
            let message = [br#"{"role":"system","content":"#, &quote(&demand)[..], b"}"].concat();
            splice.insert_before(request.history(), request.history().first(), message);
        }
    }
}
