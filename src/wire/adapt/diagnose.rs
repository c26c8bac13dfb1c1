//! The last resort: names the repair for a request that a provider refused.
//!
//! A repair is named only if the request really holds what the provider complains of, in a form
//! that would be valid for some model. A caller's own mistake is theirs to see.

use super::{
    Adapted, BINDING_BETA, CapField, EffortSet, HarmlessField, MARKER_BETA, ReasoningContent,
    Repair, RouteRepair, Sampling, ToolIds,
    parameters::{SAMPLING_FIELDS, cap_fields},
    reasoning::has_signed_reasoning,
    repairs::VENDOR_MESSAGE_FIELDS,
    sent::{Fields, last_marker},
    wording::Complaint,
};
use crate::{
    domain::{Api, Effort, ErrorClass},
    wire::{
        error::Failure,
        request::{Request, Role},
        translate::estimate_tokens,
    },
};

/// No model's output limit is lower; a smaller number in a message means something else.
const MIN_CEILING: u64 = 1024;
/// With less left for a reply, a larger route or a compaction serves the client better.
const MIN_ROOM: u64 = 4096;

/// `sent` is the body that the provider saw. Retry once with the repair, and remember a
/// [`Repair::Route`] only if the retry did not fail with the same message.
pub fn diagnose(failure: &Failure, sent: &Request, adapted: &Adapted) -> Option<Repair> {
    // A reasoning item that another account stored is reported as not found.
    let not_found = failure.status == 404;
    let complaint =
        Complaint::new(&failure.message, failure.code.as_deref(), failure.param.as_deref());
    let case = Case { complaint: &complaint, sent, adapted };
    if failure.class == ErrorClass::ContextOverflow {
        return case.room().map(Repair::Room);
    } else if failure.class != ErrorClass::BadRequest && !not_found {
        return None;
    }
    if case.foreign_reasoning() {
        return Some(Repair::ForeignReasoning);
    }
    let checks = [
        Case::additions,
        Case::history,
        Case::output_cap,
        Case::sampling,
        Case::effort,
        Case::fields,
    ];
    checks.iter().find_map(|check| check(&case)).map(Repair::Route)
}

struct Case<'a> {
    complaint: &'a Complaint,
    sent: &'a Request,
    adapted: &'a Adapted,
}

impl Case<'_> {
    fn foreign_reasoning(&self) -> bool {
        let complaint = self.complaint;
        let bad_signature = complaint.says(&["signature", "redacted_thinking"])
            && complaint.says(&[
                "invalid",
                "corrupt",
                "not valid",
                "field required",
                "cannot be modified",
            ])
            && !complaint.says(&["missing a", "is missing"]);
        let bad_item = complaint.says(&[
            "encrypted_content",
            "encrypted content",
            "'rs_",
            "\"rs_",
            "required 'reasoning' item",
            "must contain thinking",
            "expected an id that begins with",
        ]);
        (bad_signature || bad_item)
            && complaint.may_concern(&["messages", "input"])
            && has_signed_reasoning(self.sent)
    }

    /// What the router adds for its own ends.
    fn additions(&self) -> Option<RouteRepair> {
        let (complaint, betas) = (self.complaint, &self.adapted.betas);
        let options = self.sent.root().get("stream_options");
        let only_usage = options.members().count() == 1
            && options.get("include_usage").as_bool() == Some(true)
            && self.sent.is_stream();
        let marker_words = ["configuration_update", ".output_config", MARKER_BETA];
        let empty_marker = betas.contains(&MARKER_BETA) && complaint.says(&["non-empty content"]);
        if only_usage
            && complaint.may_concern(&["stream_options"])
            && complaint.says(&["stream_options", "include_usage"])
        {
            Some(RouteRepair::NoStreamOptions)
        } else if betas.contains(&BINDING_BETA) && complaint.says(&["block_binding", BINDING_BETA])
        {
            Some(RouteRepair::NoThinkingBinding)
        } else if (complaint.says(&marker_words) || empty_marker)
            && last_marker(self.sent).is_some()
        {
            Some(RouteRepair::NoMarkers)
        } else {
            None
        }
    }

    fn history(&self) -> Option<RouteRepair> {
        let (complaint, sent) = (self.complaint, self.sent);
        if !complaint.may_concern(&["messages", "input"]) {
            return None;
        }
        let has_field = |field: &str| sent.messages().any(|it| it.json.get(field).exists());
        let has_role = |role: &str| sent.messages().any(|it| it.json.get("role").is(role));
        let is_chat = sent.api() == Api::Chat;
        if is_chat && complaint.has_word("reasoning_content") {
            if complaint.is_unsupported() && has_field("reasoning_content") {
                return Some(RouteRepair::ReasoningContent(ReasoningContent::Remove));
            }
            if complaint.says(&["missing", "passed back", "required"]) && has_role("assistant") {
                return Some(RouteRepair::ReasoningContent(ReasoningContent::FillSpace));
            }
        }
        let wants_thinking = complaint.has_word("thinking") && complaint.says(&["passed back"]);
        if sent.api() == Api::Messages && wants_thinking && has_role("assistant") {
            return Some(RouteRepair::FillThinking);
        }
        if is_chat
            && complaint.says(&["thought_signature", "thought signature"])
            && has_field("tool_calls")
        {
            return Some(RouteRepair::ThoughtSignature);
        }
        let mut vendor_fields = VENDOR_MESSAGE_FIELDS.iter();
        if is_chat
            && complaint.is_unknown()
            && vendor_fields.any(|it| complaint.has_word(it) && has_field(it))
        {
            return Some(RouteRepair::PlainMessages);
        }
        if let Some(form) = self.tool_ids().filter(|form| form.refuses_any(sent)) {
            return Some(RouteRepair::ToolIds(form));
        }
        let about_role = complaint.has_word("role") || complaint.has_word("roles");
        let roles = || sent.messages().map(|message| message.role);
        if is_chat
            && complaint.says(&["'user' after role 'tool'", "got user", "roles must alternate"])
            && roles().zip(roles().skip(1)).any(|pair| pair == (Role::Tool, Role::User))
        {
            Some(RouteRepair::NoUserAfterTool)
        } else if (about_role || complaint.has_word("developer"))
            && has_role("developer")
            && !complaint.says(&["empty", "tool_calls"])
        {
            Some(RouteRepair::NoDeveloperRole)
        } else if about_role
            && sent.api() == Api::Messages
            && has_role("system")
            && (complaint.is_unsupported()
                || complaint.says(&["unexpected role", "input should be", "unknown variant"]))
        {
            Some(RouteRepair::NoSystemInHistory)
        } else {
            let empty = [
                "must be non-empty",
                "must not be empty",
                "non-empty content",
                "either content or tool_calls",
                "content is required",
            ];
            (complaint.says(&empty) && has_role("assistant")).then_some(RouteRepair::NoEmptyContent)
        }
    }

    fn tool_ids(&self) -> Option<ToolIds> {
        let complaint = self.complaint;
        if !complaint.says(&["tool call id", "call_id", "tool_use.id", "tool_use_id", "].id"]) {
            None
        } else if complaint.says(&["length of 9"]) {
            Some(ToolIds::Nine)
        } else if complaint.says(&["too long", "maximum length", "at most"])
            && self.sent.api() != Api::Messages
        {
            Some(ToolIds::Short)
        } else {
            complaint.says(&["pattern", "letters", "at most"]).then_some(ToolIds::Plain)
        }
    }

    fn cap(&self) -> Option<(&'static str, u64)> {
        let mut names = cap_fields(self.sent.api()).iter();
        names.find_map(|name| Some((*name, self.sent.root().get(name).as_u64()?)))
    }

    /// What the window has left for a reply, if the overflow counts the cap against it.
    fn room(&self) -> Option<u64> {
        let (complaint, (_, cap)) = (self.complaint, self.cap()?);
        complaint.numbers().find(|it| *it == cap)?;
        let window =
            complaint.number_after(&["context length is ", "context length of ", "<= ", "> "])?;
        // Each is the prompt, a part of it, or the total.
        let others = complaint.numbers().filter(|it| *it != cap && *it != window);
        let stated =
            others.map(|it| if it > window { it.saturating_sub(cap) } else { it }).max()?;
        // vLLM stops counting once it knows that the two do not fit.
        let guessed = complaint.says(&["at least"]).then(|| estimate_tokens(self.sent) * 4 / 3);
        let room = window.checked_sub(stated.max(guessed.unwrap_or(0)))?;
        (MIN_ROOM..cap).contains(&room).then_some(room)
    }

    fn output_cap(&self) -> Option<RouteRepair> {
        let (complaint, api) = (self.complaint, self.sent.api());
        let (name, asked) = self.cap()?;
        let aliases =
            ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];
        // A limit that counts the prompt holds for this request only.
        if !aliases.iter().any(|it| complaint.names(it))
            || complaint.says(&["context length", "input", "prompt", "budget"])
                && !complaint.is_unknown()
        {
            return None;
        }
        let limits = complaint.numbers().filter(|limit| (MIN_CEILING..asked).contains(limit));
        if let Some(limit) = limits.max().filter(|_| !complaint.is_unknown()) {
            return Some(RouteRepair::Ceiling(limit - u64::from(complaint.says(&["(exclusive)"]))));
        }
        let other =
            if name == "max_tokens" { CapField::MaxCompletionTokens } else { CapField::MaxTokens };
        (api == Api::Chat && complaint.is_unsupported() && complaint.names(name))
            .then_some(RouteRepair::CapField(other))
    }

    fn sampling(&self) -> Option<RouteRepair> {
        let (complaint, root) = (self.complaint, self.sent.root());
        let valid = |field: &str| {
            let max = match field {
                "temperature" => 2.0,
                "top_p" => 1.0,
                _ => f64::MAX,
            };
            root.get(field).as_f64().is_some_and(|value| (0.0..=max).contains(&value))
        };
        let field = *SAMPLING_FIELDS.iter().find(|it| complaint.names(it) && valid(it))?;
        let reasons = Fields::of(self.sent).effort().is_some_and(|it| it != Effort::None);
        if complaint.says(&["cannot both"]) {
            (valid("temperature") && valid("top_p")).then_some(RouteRepair::TemperatureAlone)
        } else if field == "top_k" && complaint.is_unknown() {
            Some(RouteRepair::NoTopK)
        } else if complaint.is_unsupported()
            || complaint.says(&[
                "only 1 is allowed",
                "only be set to 1",
                "is allowed for this model",
            ])
        {
            Some(RouteRepair::Sampling(if reasons {
                Sampling::WithoutEffort
            } else {
                Sampling::Never
            }))
        } else {
            let too_hot = field == "temperature" && root.get(field).as_f64() > Some(1.0);
            (too_hot && complaint.numbers().any(|it| it == 1))
                .then_some(RouteRepair::TemperatureUpToOne)
        }
    }

    fn effort(&self) -> Option<RouteRepair> {
        let (complaint, sent) = (self.complaint, self.sent);
        let (fields, is_chat) = (Fields::of(sent), sent.api() == Api::Chat);
        let names = |names: &[&str]| names.iter().any(|name| complaint.names(name));
        if is_chat && sent.has_tools() && names(&["reasoning_effort"]) && complaint.says(&["tools"])
        {
            return (fields.effort() != Some(Effort::None))
                .then_some(RouteRepair::NoReasoningWithTools);
        }
        let effort = fields.effort()?;
        if complaint.is_conditional() || !fields.are_well_formed() {
            return None;
        }
        let [_, switches @ ..] = fields.all();
        if is_chat
            && complaint.is_unknown()
            && switches.iter().any(|(name, it)| it.exists() && complaint.names(name))
        {
            return Some(RouteRepair::StandardEffortField);
        }
        if fields.thinking_is("enabled") && complaint.says(&["thinking.type.enabled"]) {
            return Some(RouteRepair::NoThinkingBudget);
        }
        let about_effort = [
            "reasoning_effort",
            "reasoningeffort",
            "reasoning.effort",
            "output_config.effort",
            "effort",
        ];
        let about_feature =
            names(&["reasoning", "thinking", "output_config"]) && complaint.is_unsupported();
        if !names(&about_effort) && !about_feature {
            return None;
        }
        let lead_ins = [
            "supported values",
            "supported levels",
            "one of",
            "should be",
            "valid values",
            "valid levels",
        ];
        let listed: EffortSet =
            complaint.words_after(&lead_ins).filter_map(|it| it.parse().ok()).collect();
        let names_value = complaint.has_word(effort.as_str())
            || (effort == Effort::None && complaint.says(&["disabl"]));
        if !listed.is_empty() {
            (!listed.contains(effort)).then_some(RouteRepair::Efforts(listed))
        } else if names_value && !complaint.is_unknown() {
            // `minimal` is the rarest level, so it is no safe place to retry at.
            Some(RouteRepair::Efforts(EffortSet::ALL.without(effort).without(Effort::Minimal)))
        } else {
            // A model that refuses levels may still have the switch that came with this one.
            let has_switch = fields.thinking.is_set()
                || fields.enable_thinking.is_set()
                || sent.api() == Api::Messages;
            let switch = (has_switch && !names(&["thinking"])).then_some(Effort::None);
            complaint.is_unsupported().then_some(RouteRepair::Efforts(switch.into_iter().collect()))
        }
    }

    fn fields(&self) -> Option<RouteRepair> {
        let (complaint, root, api) = (self.complaint, self.sent.root(), self.sent.api());
        let format = root.get("response_format");
        // Only the type as such: a schema that the provider cannot handle is the caller's own.
        let whole_type = [
            "response_format type is unavailable",
            "support response format",
            "'json_schema' is not supported",
        ];
        if format.get("type").is("json_schema")
            && complaint.may_concern(&["response_format"])
            && complaint.says(&whole_type)
        {
            return Some(RouteRepair::NoJsonSchema);
        }
        let refused = |field: &&HarmlessField| {
            field.is_harmless_in(api)
                && root.get(field.as_str()).exists()
                && complaint.names(field.as_str())
        };
        let field = HarmlessField::ALL.iter().find(refused)?;
        let whole_field = complaint.is_unknown() || complaint.says(&["is not supported"]);
        whole_field.then_some(RouteRepair::Drop(*field))
    }
}
