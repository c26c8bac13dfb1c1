//! Writes reasoning effort in the field that the route reads, at a level that its model takes.

use super::{
    Adaptation, EffortField, EffortSet, Quirks, RouteRepair,
    choice::ends_in_prefill,
    family::nearest,
    parameters::OutputCap,
    reasoning::loop_lacks_thinking,
    sent::{Fields, budget_of, forces_tool, level},
};
use crate::{
    domain::{Api, Effort},
    wire::{
        json::{Kind, quote},
        request::Request,
        splice::Splice,
    },
};

/// The smallest thinking budget that Messages accepts.
const MIN_BUDGET: u64 = 1024;

/// Where vendors other than OpenAI take reasoning settings in chat.
pub(super) const VENDOR_EFFORT_FIELDS: [&str; 5] =
    ["reasoning", "thinking", "enable_thinking", "output_config", "thinking_budget"];

pub(super) struct Setting<'a> {
    pub adaptation: &'a Adaptation<'a>,
    pub quirks: &'a Quirks,
    pub cap: OutputCap,
    /// The last marker of a history whose markers were removed; the top level takes its place.
    pub removed_marker: Option<Effort>,
}

/// How the request stands on reasoning once it is edited.
#[derive(Default)]
pub(super) struct Written {
    /// What the router set.
    pub effort: Option<Effort>,
    /// On, off, or left to the model's default.
    pub reasons: Option<bool>,

    /// The router added this `thinking` type where there was no such object.
    pub added_thinking: Option<&'static str>,
    /// The router turned on thinking of a kind that refuses sampling parameters.
    pub bars_sampling: bool,
}

/// What the model is told.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Off,
    Level(Effort),
    /// It has a switch and no levels.
    On,
    /// It takes no effort at all.
    Nothing,
}

pub(super) fn write(splice: &mut Splice<'_>, request: &Request, setting: &Setting<'_>) -> Written {
    let Adaptation { profile, repairs, effort, has_markers, .. } = *setting.adaptation;
    let (api, family, fields) = (request.api(), profile.family.as_ref(), Fields::of(request));
    let own_field = family.map_or(EffortField::Standard, |family| family.field);
    let field = field_for(api, own_field, setting.quirks);
    let sent = fields.effort();
    let switched_on = fields.thinking_is("adaptive") || fields.thinking_is("enabled");
    let as_sent = Written {
        reasons: sent.map(|it| it != Effort::None).or(switched_on.then_some(true)),
        ..Written::default()
    };

    let chosen = if sent == Some(Effort::None) {
        None
    } else if api == Api::Chat
        && repairs.has(RouteRepair::NoReasoningWithTools)
        && request.has_tools()
    {
        Some(Effort::None)
    } else if has_markers {
        setting.removed_marker.or(effort)
    } else {
        effort.or(setting.removed_marker)
    };
    let needs_budget = field == EffortField::Budget && fields.thinking_is("adaptive");
    let Some(wanted) = chosen.or(sent).or(needs_budget.then_some(Effort::Medium)) else {
        return as_sent;
    };
    let unrepaired =
        repairs.efforts().contains(wanted) && !repairs.has(RouteRepair::StandardEffortField);
    if family.is_none() && chosen.is_none() && unrepaired {
        return as_sent;
    }

    let known = match family {
        Some(family) => family.efforts.iter().copied().collect(),
        None if api == Api::Messages => EffortSet::ALL.without(Effort::Minimal),
        None => EffortSet::ALL,
    };
    let supported = known.and(repairs.efforts());
    let has_switch = api == Api::Messages
        || matches!(field, EffortField::Thinking | EffortField::EnableThinking);
    let order = match nearest(supported.iter(), wanted) {
        Some(Effort::None) => Order::Off,
        Some(level) => Order::Level(level),
        None if !supported.contains(Effort::None) => Order::Nothing,
        // A host with one field for all its models turns any level into the model's switch.
        None if !has_switch && repairs.efforts().contains(wanted) => Order::Level(wanted),
        None => Order::On,
    };
    let set = match order {
        Order::Off => Some(Effort::None),
        Order::Level(level) => Some(level),
        Order::On | Order::Nothing => None,
    };

    let mut writer = Writer {
        splice,
        request,
        setting,
        fields,
        chosen: chosen.is_some(),
        changed: set != sent,
        written: Written {
            effort: set.filter(|_| chosen.is_some() || set != sent),
            reasons: (order != Order::Nothing).then_some(order != Order::Off),
            ..Written::default()
        },
    };
    match (api, field) {
        (Api::Responses, _) => writer.responses(set, known.is_empty()),
        (Api::Messages, _) => writer.messages(field, order),
        (Api::Chat, _) if !writer.changed && writer.is_native(field, own_field, order) => {}
        (Api::Chat, _) => writer.chat(field, order, set),
    }
    writer.written
}

fn field_for(api: Api, own: EffortField, quirks: &Quirks) -> EffortField {
    use EffortField::{Adaptive, Budget, Reasoning, Standard};
    match (api, quirks.chat_effort_field, own) {
        (Api::Responses, ..) => Reasoning,
        (Api::Messages, ..) | (Api::Chat, Some(Adaptive), Budget) => own,
        (Api::Chat, Some(field), _) => field,
        // A gateway that serves these in chat converts the standard field itself.
        (Api::Chat, None, Adaptive | Budget) => Standard,
        (Api::Chat, None, _) => own,
    }
}

struct Writer<'a, 's> {
    splice: &'a mut Splice<'s>,
    request: &'a Request,
    setting: &'a Setting<'a>,
    fields: Fields<'a>,
    /// The effort is the router's choice.
    chosen: bool,
    /// The effort differs from the client's.
    changed: bool,
    written: Written,
}

impl Writer<'_, '_> {
    /// Sets or removes `effort` in a top-level object, keeping its other keys.
    fn nest(&mut self, key: &str, effort: Option<Effort>) {
        let root = self.request.root();
        let object = root.get(key);
        match effort {
            Some(effort) if object.kind() == Kind::Object => {
                self.splice.set(object, "effort", quote(effort.as_str()));
            }
            Some(effort) => self.splice.set(root, key, format!(r#"{{"effort":"{effort}"}}"#)),
            None if !object.get("effort").exists() => {}
            None if object.members().count() == 1 => self.splice.remove(root, key),
            None => self.splice.remove(object, "effort"),
        }
    }

    /// Sets `thinking`, keeping such keys as `display` unless it is turned off.
    fn think(&mut self, kind: &'static str, budget: Option<u64>) {
        let thinking = self.fields.thinking;
        if thinking.kind() == Kind::Object && kind != "disabled" {
            self.splice.set(thinking, "type", quote(kind));
            match budget {
                Some(budget) => self.splice.set(thinking, "budget_tokens", budget.to_string()),
                None => self.splice.remove(thinking, "budget_tokens"),
            }
        } else if !self.fields.thinking_is(kind) {
            let budget = budget.map(|it| format!(r#","budget_tokens":{it}"#)).unwrap_or_default();
            self.splice.set(
                self.request.root(),
                "thinking",
                format!(r#"{{"type":"{kind}"{budget}}}"#),
            );
            self.written.added_thinking = Some(kind);
        }
    }

    /// A Messages client can send an effort and mean no thinking; nobody else can.
    fn implies_thinking(&self) -> bool {
        self.chosen || self.setting.adaptation.translated || self.request.api() == Api::Chat
    }

    fn remove(&mut self, key: &str) {
        self.splice.remove(self.request.root(), key);
    }

    fn responses(&mut self, effort: Option<Effort>, never_reasons: bool) {
        if never_reasons {
            self.remove("reasoning");
        } else if level(self.fields.reasoning.get("effort")) != effort {
            self.nest("reasoning", effort);
            self.splice.remove(self.fields.reasoning, "max_tokens");
        }
    }

    fn messages(&mut self, field: EffortField, order: Order) {
        let fields = self.fields;
        match (order, field) {
            (Order::Off, _) => {
                self.think("disabled", None);
                if field == EffortField::Budget {
                    self.nest("output_config", None);
                }
            }
            (Order::Level(level), EffortField::Budget)
                if fields.thinking.is_set() || self.implies_thinking() =>
            {
                self.budget(level)
            }
            (Order::Level(_), EffortField::Budget) => {
                self.nest("output_config", None);
                self.written = Written::default();
            }
            (Order::Level(level), EffortField::Adaptive) => self.adaptive(level),
            (Order::Level(level), _) if self.changed || self.chosen => {
                self.nest("output_config", Some(level));
                if fields.thinking_is("disabled") {
                    self.remove("thinking");
                }
            }
            (Order::Level(_), _) => {}
            (Order::On, _) if self.chosen && !fields.thinking.is_set() => {
                self.budget(Effort::Medium)
            }
            (Order::On, _) => self.nest("output_config", None),
            (Order::Nothing, _) => {
                self.nest("output_config", None);
                self.remove("thinking");
            }
        }
    }

    fn adaptive(&mut self, level: Effort) {
        let fields = self.fields;
        let converts = fields.thinking_is("enabled")
            && (self.changed || self.setting.quirks.thinking_budget == Some(false));
        let starts =
            !fields.thinking.is_set() && self.implies_thinking() && !forces_tool(self.request);
        if converts || starts || fields.thinking_is("disabled") {
            self.think("adaptive", None);
            self.written.bars_sampling = true;
        }
        if self.changed || converts || self.request.api() == Api::Chat {
            self.nest("output_config", Some(level));
        }
    }

    fn budget(&mut self, level: Effort) {
        self.nest("output_config", None);
        let (request, cap) = (self.request, self.setting.cap);
        let own = self.fields.thinking.get("budget_tokens").as_u64().filter(|_| !self.changed);
        // A quarter of the cap is left for the answer.
        let room = cap.tokens.map_or(u64::MAX, |cap| cap - cap / 4);
        let budget = match own {
            Some(own) if !cap.lowered => own,
            _ => own.unwrap_or(budget_of(level)).min(room),
        };
        let illegal = budget < MIN_BUDGET || forces_tool(request) || ends_in_prefill(request);
        if (illegal && own != Some(budget)) || loop_lacks_thinking(request, self.setting.quirks) {
            self.remove("thinking");
            self.written = Written::default();
        } else if own != Some(budget) {
            self.think("enabled", Some(budget));
            self.written.bars_sampling = true;
        }
    }

    /// Whether a chat request already says `order` in a field that the route reads.
    fn is_native(&self, field: EffortField, own_field: EffortField, order: Order) -> bool {
        let fields = self.fields;
        let standard = fields.reasoning_effort.is_set();
        match (order, field) {
            (Order::Off, _) if fields.template_is_off() => true,
            (Order::Off, EffortField::Thinking) => fields.thinking_is("disabled") && !standard,
            (Order::Off, EffortField::EnableThinking) => {
                fields.enable_thinking.is_set() && !standard
            }
            (_, EffortField::Adaptive | EffortField::Budget) => false,
            (_, EffortField::Reasoning) => standard || fields.reasoning.is_set(),
            _ => {
                let converted = matches!(own_field, EffortField::Adaptive | EffortField::Budget);
                standard || (converted && fields.thinking.is_set())
            }
        }
    }

    fn chat(&mut self, field: EffortField, order: Order, set: Option<Effort>) {
        let (root, fields) = (self.request.root(), self.fields);
        let on = order != Order::Off;
        let level = set.filter(|_| on);
        let mut standard = None;
        let kept: &[&str] = match field {
            _ if order == Order::Nothing => &[],
            EffortField::Standard => {
                standard = set;
                &[]
            }
            EffortField::Reasoning => {
                self.nest("reasoning", set);
                self.splice.remove(fields.reasoning, "max_tokens");
                self.splice.remove(fields.reasoning, "enabled");
                &["reasoning"]
            }
            EffortField::Thinking => {
                standard = level;
                self.think(if on { "enabled" } else { "disabled" }, None);
                &["thinking"]
            }
            EffortField::EnableThinking => {
                standard = level;
                // Some of these models think only in a stream, so a level alone has to do.
                let says_off = fields.enable_thinking.as_bool() == Some(false);
                if !on || says_off || (order == Order::On && self.request.is_stream()) {
                    self.splice.set(root, "enable_thinking", on.to_string());
                }
                &["enable_thinking"]
            }
            EffortField::Adaptive | EffortField::Budget => {
                self.messages(field, order);
                &["thinking", "output_config"]
            }
        };
        match standard {
            Some(effort) => self.splice.set(root, "reasoning_effort", quote(effort.as_str())),
            None => self.remove("reasoning_effort"),
        }
        // Other vendors' fields would contradict this one, or be refused.
        for key in VENDOR_EFFORT_FIELDS {
            if !kept.contains(&key) {
                self.remove(key);
            }
        }
        let google = root.get("extra_body").get("google");
        self.splice.remove(google, "thinking_config");
    }
}
