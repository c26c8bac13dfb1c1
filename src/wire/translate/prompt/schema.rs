//! The little that must be known about JSON schemas. Otherwise they are copied as they are.

use std::collections::BTreeMap;

use crate::wire::{
    json::Json,
    translate::emit::{GAP, escape, fields, next, put, text},
};

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const MAX_BRANCHES: usize = 256;

/// Whether OpenAI's strict mode takes this schema: every object closed, every property required.
pub fn meets_strict_mode(schema: Json<'_>) -> bool {
    let [kind, properties, required, additional, items, any_of, defs] = fields(
        schema,
        ["type", "properties", "required", "additionalProperties", "items", "anyOf", "$defs"],
    );
    let closed = additional.as_bool() == Some(false)
        && required.items().count() == properties.members().count();
    let named = properties.members().chain(defs.members()).map(|(_, inner)| inner);
    let mut inner = named.chain(any_of.items()).chain(items.exists().then_some(items));
    (closed || !(kind.is("object") || properties.exists())) && inner.all(meets_strict_mode)
}

/// Appends `schema` with a plain object at its root, as Messages demands. The properties of a root
/// `anyOf`, `oneOf` or `allOf` are gathered there, and the rule itself becomes a description.
pub fn write_object_schema(out: &mut Vec<u8>, schema: Json<'_>) {
    let combinators = fields(schema, COMBINATORS);
    if schema.get("type").is("object") && !combinators.iter().any(|it| it.exists()) {
        return put!(out, schema);
    }
    put!(out, r#"{"type":"object","properties":{"#);
    let branches = combinators.iter().flat_map(|it| it.items()).take(MAX_BRANCHES);
    let mut properties = BTreeMap::<_, Vec<_>>::new();
    for object in [schema].into_iter().chain(branches.map(|branch| resolve(branch, schema))) {
        for (name, form) in object.get("properties").members().take(MAX_BRANCHES) {
            let forms = properties.entry(name.raw()).or_default();
            if !forms.contains(&form.raw()) {
                forms.push(form.raw());
            }
        }
    }
    for (name, forms) in properties {
        match forms[..] {
            [only] => next!(out, name, ":", only),
            _ => next!(out, name, r#":{"anyOf":["#, forms.join(&b','), "]}"),
        }
    }
    put!(out, r#"},"description":""#, text(schema.get("description")));
    for (name, rule) in COMBINATORS.iter().zip(combinators).filter(|(_, rule)| rule.exists()) {
        put!(out, GAP, "The input must match ", name, ": ");
        escape(out, rule.raw());
    }
    put!(out, "\"");
    let rewritten = ["type", "properties", "description"].iter().chain(&COMBINATORS);
    for (key, value) in schema.members() {
        if !rewritten.clone().any(|it| key.is(it)) {
            next!(out, key, ":", value);
        }
    }
    put!(out, "}");
}

fn resolve<'a>(branch: Json<'a>, root: Json<'a>) -> Json<'a> {
    let pointer = branch.get("$ref").as_str();
    let path = pointer.as_deref().and_then(|it| it.strip_prefix("#/"));
    path.map_or(branch, |path| path.split('/').fold(root, Json::get))
}
