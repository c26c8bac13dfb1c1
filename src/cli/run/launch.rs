//! The agent's command line and environment, with its set-up laid in.

use std::{ffi::OsString, path::Path};

use anyhow::Context;
use serde_json::Value;
use tokio::process::Command;

use crate::cli::connect::setups::{self, Launch, Setup, Values};

/// The set-up for a program given by name or by path.
pub fn setup_for(program: &OsString) -> anyhow::Result<(&'static Setup, &'static Launch)> {
    let stem = Path::new(program).file_stem().and_then(|stem| stem.to_str());
    let found = stem.and_then(setups::find).or_else(|| setups::find(setups::GENERIC));
    let (name, setup) = found.context("no set-up for this program")?;
    let launch = setup.run.as_ref().with_context(|| {
        format!(
            "{} takes a base URL only from its own config: see `shift-router connect {name}`",
            setup.title
        )
    })?;
    Ok((setup, launch))
}

/// Adds the set-up's arguments and variables. Its file, which may hold the key, goes in `folder`.
pub fn point(
    command: &mut Command,
    (setup, launch): (&Setup, &Launch),
    mut values: Values,
    folder: &Path,
) -> anyhow::Result<()> {
    let settings = values.json(&setup.settings).unwrap_or_default();
    if let Some(flag) = &launch.settings_flag {
        for assignment in assignments("", &settings) {
            command.arg(flag).arg(assignment);
        }
    }
    values.0["settings"] = settings;
    if let Some(name) = &launch.file {
        let path = folder.join(name);
        let content = values.text(launch.wrapper.as_deref().unwrap_or("{settings}"));
        std::fs::write(&path, content.unwrap_or_default())
            .with_context(|| format!("cannot write {}", path.display()))?;
        values.0["file"] = path.to_string_lossy().into();
    }
    command.args(values.words(&launch.args).concat()).envs(values.variables(&launch.env));
    Ok(())
}

/// `a.b="c"` for each value, so that the user's other keys in the same table stay.
fn assignments(path: &str, value: &Value) -> Vec<String> {
    let Value::Object(entries) = value else { return vec![format!("{path}={value}")] };
    let dot = if path.is_empty() { "" } else { "." };
    entries.iter().flat_map(|(key, it)| assignments(&format!("{path}{dot}{key}"), it)).collect()
}
