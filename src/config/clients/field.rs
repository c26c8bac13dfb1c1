//! Places in a request where a client says something about it.

use std::{fmt, str::FromStr};

use http::HeaderName;

use super::InvalidField;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Header(HeaderName),
    Body,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub source: Source,
    /// Keys into the source's JSON. Empty for a header's whole value.
    pub path: Vec<String>,
}

/// Fields that must all be present, each with the value that it must have, if any.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition(pub Vec<(Field, Option<String>)>);

impl FromStr for Field {
    type Err = InvalidField;

    fn from_str(text: &str) -> Result<Self, InvalidField> {
        let invalid = || InvalidField(text.to_owned());
        let (name, path) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let path: Vec<_> = path.split_terminator('.').map(str::to_owned).collect();
        if path.iter().any(|key| key.is_empty() || key.contains([' ', '='])) {
            return Err(invalid());
        }
        let source = match name {
            "body" if path.is_empty() => return Err(invalid()),
            "body" => Source::Body,
            _ => Source::Header(name.parse().map_err(|_| invalid())?),
        };
        Ok(Self { source, path })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Header(name) => f.write_str(name.as_str()),
            Source::Body => f.write_str(&self.path.join(".")),
        }
    }
}

impl FromStr for Condition {
    type Err = InvalidField;

    fn from_str(text: &str) -> Result<Self, InvalidField> {
        let clause = |clause: &str| match clause.split_once('=') {
            Some((field, value)) => Ok((field.parse()?, Some(value.trim().to_owned()))),
            None => Ok((clause.parse()?, None)),
        };
        text.split('&').map(clause).collect::<Result<_, _>>().map(Self)
    }
}
