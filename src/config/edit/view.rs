//! Every setting with its value and where that came from. It holds no secret.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::file;
use crate::config::{
    ConfigError, Key, Origin, Sources,
    schema::{Leaf, Node, leaves_of},
};

#[derive(Debug, Clone, Serialize)]
pub struct View {
    pub path: PathBuf,
    pub exists: bool,
    pub read_only: bool,
    /// Pass it to [`apply`](super::apply), so that an edit made meanwhile is not overwritten.
    pub version: String,
    /// All the layers as one tree.
    pub config: Value,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub leaf: Leaf,
    pub value: Option<Value>,
    pub origin: Origin,
}

/// A file that does not exist yet reads as an empty one.
pub fn view(sources: &Sources) -> Result<View, ConfigError> {
    let path = sources.path()?;
    let text = sources.read(&path)?;
    let exists = text.is_some();
    let text = text.unwrap_or_default();
    let loaded = sources.merge(&path, &text)?;
    let config = loaded.config.redacted();
    let entry = |leaf: Leaf| Entry {
        value: leaf.key.find(&config).cloned(),
        origin: loaded.origin(&leaf.key).clone(),
        leaf,
    };
    Ok(View {
        read_only: file::is_read_only(&path),
        version: file::version(&text),
        entries: leaves_of(&config).into_iter().map(entry).collect(),
        path,
        exists,
        config,
    })
}

impl View {
    /// The value of a key or a whole table; None if it is valid but unset.
    pub fn get(&self, key: &str) -> Result<Option<&Value>, ConfigError> {
        let key: Key = key.parse()?;
        Ok(Node::find(&key)?.0.find(&self.config))
    }

    /// The entries of a table, at any depth.
    pub fn within(&self, table: &str) -> Result<Vec<&Entry>, ConfigError> {
        let (table, _) = Node::find(&table.parse()?)?;
        Ok(self.entries.iter().filter(|entry| entry.leaf.key.starts_with(&table)).collect())
    }

    /// The entries that differ from their defaults.
    pub fn diff(&self) -> impl Iterator<Item = &Entry> {
        let differs = |it: &&Entry| it.value.as_ref() != it.leaf.default;
        self.entries.iter().filter(|entry| entry.origin != Origin::Default).filter(differs)
    }
}
