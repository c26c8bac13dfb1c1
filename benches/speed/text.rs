//! What agents' histories are made of: source code, with its quotes, backslashes and newlines.

use std::sync::LazyLock;

use fastrand::Rng;

const CORPUS_BYTES: usize = 4 << 20;

/// Each `@` becomes a word.
const LINES: [&str; 20] = [
    "pub fn @_@(&self, @: &str) -> Result<Vec<u8>, Error> {",
    "    let @ = self.@.get(\"@\").ok_or(Error::Missing)?;",
    "        return Err(format!(\"no @ in {@:?}\\n\"));",
    "    // The @ is kept until its @ has been written to the @.",
    "    for (index, @) in self.@.iter().enumerate() {",
    "    }",
    "}",
    "",
    "import { @, @ } from \"../@/@\";",
    "  const @ = await fetch(`/api/@/${@.id}`, { method: 'POST' });",
    "  if (!/^\\s*@\\d+$/.test(@)) throw new TypeError(@);",
    "def @_@(self, @: dict[str, int]) -> None:",
    "    \"\"\"Return the @ of each @, or None if it has no @.\"\"\"",
    "    self.@ = [@ for @ in @ if @ is not None]",
    "\tif err := @.Write(ctx, @); err != nil {",
    "\t\treturn nil, err",
    "  \"@\": { \"@\": \"@\", \"enabled\": true },",
    "src/@/@.rs:118:9: warning: unused variable `@` → remove it",
    "test @::@_keeps_its_@ ... ok",
    "The @ reads each @ once, and passes the @ on to the @ when it is done.",
];

const WORDS: &str = "buffer client config cursor entry handler index invoice layout message \
    order parser payload queue record request schema session socket token user window";

/// As it stands between the quotes of a JSON string.
static CORPUS: LazyLock<String> = LazyLock::new(|| {
    let (mut rng, words) = (Rng::with_seed(0), WORDS.split(' ').collect::<Vec<_>>());
    let mut text = String::new();
    while text.len() < CORPUS_BYTES {
        for (index, part) in LINES[rng.usize(..LINES.len())].split('@').enumerate() {
            text.extend((index > 0).then(|| words[rng.usize(..words.len())]));
            text.push_str(part);
        }
        text.push('\n');
    }
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
});

/// About `bytes` of text, escaped for JSON. It is cut at spaces, which no escape contains.
pub fn code(rng: &mut Rng, bytes: usize) -> &'static str {
    let space_after =
        |from: usize| from + memchr::memchr(b' ', &CORPUS.as_bytes()[from..]).unwrap_or_default();
    let start = space_after(rng.usize(..CORPUS_BYTES - bytes));
    &CORPUS[start..space_after(start + bytes)]
}
