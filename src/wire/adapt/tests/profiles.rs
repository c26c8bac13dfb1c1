use super::*;
use crate::domain::Capability;

fn families(tables: &[&str]) -> Result<Profiles, String> {
    let parsed: Result<Vec<Family>, _> = tables.iter().map(|text| toml::from_str(text)).collect();
    Profiles::new(&parsed.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

const OWN: &str = "id = 'own'\nprefixes = ['own-']\nefforts = ['high', 'low']\n";

#[test]
fn the_built_in_families_are_valid_and_hold_their_own_slots() {
    let profiles = Profiles::new(&[]).unwrap();
    for family in profiles.families() {
        let slots = family.slots.as_ref().unwrap();
        for model in [&slots.bounded, &slots.analytical, &slots.frontier] {
            assert_eq!(profiles.resolve(None, model, &[], None).family.unwrap().id, family.id);
        }
    }
}

#[test]
fn a_user_adds_or_replaces_a_family() {
    let profiles = families(&[OWN, "id = 'GPT'\nprefixes = ['gpt-']\nefforts = ['max']"]).unwrap();
    let lowest = |model| profiles.resolve(None, model, &[], None).lowest_effort();
    assert_eq!(
        [lowest("x/Own-1"), lowest("gpt-6-sol"), lowest("other")],
        [Some(Effort::Low), Some(Effort::Max), None]
    );
}

#[test]
fn a_bad_family_is_refused_by_name() {
    for (table, words) in [
        (OWN.replace("own-", "Claude-x"), "overlaps family `claude`"),
        (OWN.replace("own-", "g"), "overlaps family `gpt`"),
        (OWN.replace("own-", "a/b"), "without `/`"),
        (OWN.replace("high", "hihg"), "did you mean `high`"),
        (format!("{OWN}start = 'medium'"), "start `medium`"),
        (format!("{OWN}markers = ['chat']"), "no effort markers"),
        (format!("{OWN}models = [{{ prefixes = ['other'] }}]"), "outside the family"),
        (format!("{OWN}slots = {{ bounded = 'a' }}"), "analytical"),
        (
            format!("{OWN}slots = {{ bounded = 'a/b', analytical = 'a', frontier = 'a' }}"),
            "slot `a/b`",
        ),
    ] {
        let error = families(&[&table]).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    assert!(families(&[OWN, OWN]).unwrap_err().contains("two families"));
}

#[test]
fn a_users_quirks_win_key_by_key() {
    let provider: Quirks = toml::from_str("tool_ids = 'plain'\nstream_options = true").unwrap();
    let model: Quirks = toml::from_str("tool_ids = 'any'").unwrap();
    let quirks =
        Profiles::default().resolve(Some("mistral"), "m", &[&provider, &model], None).quirks;
    let expected = (Some(ToolIds::Any), Some(true), Some(false));
    assert_eq!((quirks.tool_ids, quirks.stream_options, quirks.user_after_tool), expected);
}

#[test]
fn a_slot_keeps_the_parents_gateway_prefix_and_spelling() {
    for (parent, expected) in [
        ("claude-opus-5-5", "claude-haiku-5-5"),
        ("anthropic/claude-opus-5.5", "anthropic/claude-haiku-5.5"),
        ("openai/gpt-6.1-sol", "openai/gpt-6-luna"),
    ] {
        let family = Profiles::default().resolve(None, parent, &[], None).family.unwrap();
        assert_eq!(family.slot(Capability::Bounded, parent).as_deref(), Some(expected));
    }
}

#[test]
fn a_known_output_limit_applies_unless_the_user_gives_one() {
    let limit = |model, own| Profiles::default().resolve(None, model, &[], own).max_output;
    assert_eq!(limit("claude-haiku-4-5-20251001", None), Some(64000));
    assert_eq!(limit("claude-haiku-4-5", Some(70000)), Some(70000));
    assert_eq!(limit("small", None), None);
}
