//! Prints how to point a client at the router for good.

pub(super) mod router;
pub(super) mod setups;

use std::{collections::BTreeMap, fmt, net::SocketAddr};

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValue, PossibleValuesParser};
use router::{KEY_VARIABLE, KeyNeeded, Model, Router};
use serde::Serialize;
use serde_json::json;
use setups::{SETUPS, Setup, Values};

use super::client::Client;
use crate::{
    config::{Loaded, Sources},
    proxy::{Caller, describe_model},
};

/// Stands for a key, which is never printed.
const YOUR_KEY: &str = "YOUR_ROUTER_KEY";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = agents(), ignore_case = true)]
    agent: String,
    /// The model for the agent to ask for
    #[arg(long, default_value = "auto", value_name = "NAME")]
    model: String,
    /// Print the set-up as JSON
    #[arg(long)]
    json: bool,
}

fn agents() -> PossibleValuesParser {
    PossibleValuesParser::new(SETUPS.iter().map(|(name, setup)| {
        let aliases = setup.aliases.iter().map(String::as_str);
        PossibleValue::new(name.as_str()).aliases(aliases).help(&setup.title)
    }))
}

#[derive(Serialize)]
struct Instructions {
    title: &'static str,
    file: Option<File>,
    env: BTreeMap<String, String>,
    commands: Vec<Vec<String>>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct File {
    path: &'static str,
    content: String,
}

pub async fn run(args: Args, sources: Sources) -> anyhow::Result<()> {
    let (name, setup) = setups::find(&args.agent).context("no such agent")?;
    let loaded = sources.load_config()?;
    let running = Client::find(&sources).await?;
    let url = running.as_ref().map_or_else(|| local_url(loaded.config.server.listen), Client::url);
    let mut router = Router::new(url, &loaded.config);
    let mut notes = Vec::new();
    let asked = match running {
        Some(client) => Some(router.model(&client.http(), &args.model).await),
        None => {
            notes.push("No router is running: start one with `shift-router serve`.".to_owned());
            None
        }
    };
    let key_needed = matches!(&asked, Some(Err(error)) if error.is::<KeyNeeded>());
    let model = match asked.filter(|_| !key_needed) {
        Some(answer) => answer?,
        None => configured_model(&args.model, loaded)?,
    };
    if key_needed || router.key.is_some() {
        router.key = Some(YOUR_KEY.into());
        notes.push(format!("{YOUR_KEY} stands for a key from `shift-router keys add NAME`."));
    }
    if model.context_window.is_none() {
        notes.push(
            "The context window is unknown, so the agent will guess when to compact: set \
             `context_window` under [models.\"PROVIDER/MODEL\"] and run this again."
                .to_owned(),
        );
    }
    if setup.run.is_some() {
        let program = if name == setups::GENERIC { "PROGRAM" } else { name };
        notes.push(format!("To change no files, use `shift-router run -- {program}` instead."));
    }
    let instructions = Instructions::new(setup, &router.values(&args.model, &model), notes)?;
    if args.json {
        println!("{}", serde_json::to_string_pretty(&instructions)?);
    } else {
        print!("{instructions}");
    }
    Ok(())
}

fn local_url(listen: SocketAddr) -> String {
    if listen.ip().is_unspecified() {
        format!("http://localhost:{}", listen.port())
    } else {
        format!("http://{listen}")
    }
}

fn configured_model(name: &str, loaded: Loaded) -> anyhow::Result<Model> {
    let settings = loaded.resolve_offline()?;
    // The routes may yet be given to `serve` as flags.
    if settings.providers().next().is_none() {
        return Ok(Model::default());
    }
    let entry = describe_model(name, &settings, &Caller::default());
    Ok(serde_json::from_value(entry.map_err(|refusal| anyhow!("{}", refusal.failure().message))?)?)
}

impl Instructions {
    fn new(setup: &'static Setup, values: &Values, notes: Vec<String>) -> anyhow::Result<Self> {
        let lasting = &setup.connect;
        let mut env = values.variables(&lasting.env);
        let mut file = None;
        if let Some((path, settings)) = lasting.file.as_deref().zip(values.json(&setup.settings)) {
            let settings = lasting.within.iter().rfold(settings, |it, key| json!({key: it}));
            let content = if path.ends_with(".toml") {
                toml::to_string(&settings)?
            } else {
                format!("{settings:#}\n")
            };
            if content.contains(KEY_VARIABLE) {
                env.insert(KEY_VARIABLE.to_owned(), YOUR_KEY.to_owned());
            }
            file = Some(File { path, content });
        }
        let commands = values.words(&lasting.commands);
        Ok(Self { title: &setup.title, file, env, commands, notes })
    }
}

impl fmt::Display for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {}", self.title)?;
        if let Some(File { path, content }) = &self.file {
            write!(f, "\n# Merge this into {path}:\n{content}")?;
        }
        writeln!(f, "\n# In the shell:")?;
        for (name, value) in &self.env {
            writeln!(f, "export {name}={}", quoted(value))?;
        }
        for command in &self.commands {
            writeln!(f, "{}", command.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(" "))?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "# {note}"))
    }
}

/// As one word to a POSIX shell.
fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn printed(agent: &str, name: &str, model: &Model) -> String {
        let router = Router::new("http://127.0.0.1:9".to_owned(), &Config::default());
        let (_, setup) = setups::find(agent).unwrap();
        Instructions::new(setup, &router.values(name, model), Vec::new()).unwrap().to_string()
    }

    #[test]
    fn every_setup_names_the_router_and_those_that_can_give_the_window() {
        let model = Model { context_window: Some(123_456) };
        for agent in SETUPS.keys() {
            let text = printed(agent, "auto", &model);
            assert!(text.contains("http://127.0.0.1:9"), "{text}");
            let has_setting = !["cline", "dsh", "sdk"].contains(&agent.as_str());
            assert_eq!(text.contains("123456"), has_setting, "{text}");
        }
    }

    #[test]
    fn a_model_name_stays_one_word_in_the_shell() {
        let text = printed("aider", "a/it's $(b)", &Model::default());
        assert!(text.contains(r"aider --model 'openai/a/it'\''s $(b)'"), "{text}");
    }
}
