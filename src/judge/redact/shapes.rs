//! Secrets and addresses that can be told by how they look.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    ops::Range,
    sync::LazyLock,
};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use regex::bytes::{Regex, RegexBuilder};

use super::Secret;

pub(super) const REDACTED: &str = "<redacted>";

/// Narrows or widens a pattern's match to what must be hidden, or rejects it.
type Refine = fn(&str, Range<usize>) -> Option<Range<usize>>;

const PEM_START: &str = r"-----BEGIN \x20 [A-Z0-9\x20]+ -----
    (?: (?:\s|\\[nr]|[\x22'+,>])* (?:[A-Za-z0-9+/=]{16,} | (?:Proc-Type|DEK-Info|Version|Comment):[^\r\n]*) )*
    (?: \s+ [A-Za-z0-9+/=]+ (?mR:$) )?";

const VENDOR_KEY: &str = r"(?:\b|_|\\[nrt]) (?:sk|xai) - [\w-]{16,}
    | (?:gh[pousr]_|github_pat_|glpat-|gsk_|AIza|GOCSPX-|whsec_|pypi-AgE) [\w-]{20,}
    | (?:hf_|npm_) [A-Za-z0-9]{30,}
    | [sr]k_(?:live|test)_ \w{16,}
    | A[KS]IA [A-Z0-9]{16,}
    | (?:xox[a-z]|xapp) - [\w-]{10,}
    | ya29\. [\w.-]{20,}
    | eyJ [\w-]{8,} (?:\.[\w-]*){1,3} \.[\w-]*
    | hooks\.slack\.com/services/ [\w/]+";

const CREDENTIALS: &str = r"(?i) (?: authorization [\x22']? :\x20* [\x22']? [a-z]+ | \bbearer )
    [\x20\t]+ [\w.~+/=-]{8,}";

/// One pattern, so that `password@host` in a URL is not also taken for an e-mail address.
/// A password may have a slash, unless what comes before that reads as a port.
const USERINFO_OR_EMAIL: &str = r":// [^\s/:@\x22]* : (?: [^\s/\x22]+ | \d* [^\s/\d\x22] [^\s@\x22]* ) @
    | [\w.%+-]+ @ (?:[A-Za-z0-9-]+\.)+ [A-Za-z]{2,}";

static RULES: LazyLock<[(Regex, Refine, &str); 7]> = LazyLock::new(|| {
    [
        (pattern(PEM_START), pem_block as Refine, REDACTED),
        (pattern(VENDOR_KEY), vendor_key, REDACTED),
        (pattern(CREDENTIALS), credentials, REDACTED),
        (pattern(r"(?i:\bbasic) \x20+ [A-Za-z0-9+/]{4,} =*"), basic_credentials, REDACTED),
        (pattern(USERINFO_OR_EMAIL), userinfo_or_email, REDACTED),
        (pattern(r"\b \d+ (?:\.\d+){3,} (?::\d{1,5})? \b"), ipv4, "<ip>"),
        (pattern(r"\b [[:xdigit:]]{1,4} (?:::?[[:xdigit:]]{1,4})+ \b (?:::)?"), ipv6, "<ip>"),
    ]
});

/// Compiles a constant pattern in which white space is layout.
pub(super) fn pattern(source: &str) -> Regex {
    let built = RegexBuilder::new(source).unicode(false).ignore_whitespace(true).build();
    built.expect("a constant pattern compiles")
}

pub(super) fn find(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (pattern, refine, placeholder) in RULES.iter() {
        let spans = pattern.find_iter(text.as_bytes()).filter_map(|hit| refine(text, hit.range()));
        secrets.extend(spans.map(|span| Secret { span, placeholder }));
    }
    secrets
}

/// Through the END line if that is the next marker; else just the lines that look like a key.
fn pem_block(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let after_end = text[hit.end..]
        .split_once("-----")
        .and_then(|(_, marker)| marker.strip_prefix("END "))
        .and_then(|label| label.split_once("-----"));
    Some(hit.start..after_end.map_or(hit.end, |(_, rest)| text.len() - rest.len()))
}

fn vendor_key(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let leads = ["_", r"\n", r"\r", r"\t", "hooks.slack.com/services/"];
    let lead = leads.iter().find(|lead| text[hit.start..].starts_with(**lead));
    Some(hit.start + lead.map_or(0, |lead| lead.len())..hit.end)
}

fn last_word(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    Some(hit.start + text[hit.clone()].rfind([' ', '\t'])? + 1..hit.end)
}

fn credentials(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    const PROSE: [&str; 5] =
        ["authentication", "authorization", "authorisation", "credential", "credentials"];
    let span = last_word(text, hit)?;
    let word = text[span.clone()].trim_end_matches('.');
    (!PROSE.iter().any(|prose| prose.eq_ignore_ascii_case(word))).then_some(span)
}

/// "Basic" is a common word, so what follows must decode to `user:password`.
fn basic_credentials(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let span = last_word(text, hit)?;
    let decoded = STANDARD_NO_PAD.decode(text[span.clone()].trim_end_matches('=')).ok()?;
    String::from_utf8(decoded).ok()?.contains(':').then_some(span)
}

fn userinfo_or_email(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let found = &text[hit.clone()];
    if found.starts_with("://") {
        return Some(hit.start + 3..hit.end - 1);
    }
    let is_remote_or_image =
        found.starts_with("git@") || found.contains("@2x.") || found.contains("@3x.");
    (!is_remote_or_image).then_some(hit)
}

fn ipv4(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let is_version = text[..hit.start]
        .strip_suffix('.')
        .is_some_and(|before| before.ends_with(|c: char| c.is_ascii_digit()));
    text[hit.clone()].split(':').next()?.parse::<Ipv4Addr>().ok()?;
    (!is_version).then_some(hit)
}

/// Slices (`1::2`) and paths (`Face::add`) also parse as addresses.
fn ipv6(text: &str, hit: Range<usize>) -> Option<Range<usize>> {
    let found = &text[hit.clone()];
    found.parse::<Ipv6Addr>().ok()?;
    let is_long = found.find(':') == Some(4) || found.matches(':').count() > 2;
    (is_long && found.contains(|c: char| c.is_ascii_digit())).then_some(hit)
}
