//! A running proxy with a client for it.

use std::{fs, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    Options,
    client::{ADMIN_KEY, Client, KEY},
    process::{self, Process, spare_port},
    provider::Provider,
};

pub struct Contender {
    pub name: &'static str,
    pub client: Client,
    pub process: Process,
}

/// What the router is run with, beyond its defaults.
pub type Overrides<'a> = &'a [(&'a str, &'a str)];

impl Contender {
    pub async fn start(
        name: &'static str,
        command: &mut Command,
        home: TempDir,
        port: u16,
    ) -> Result<Self> {
        let client = Client::new(format!("http://127.0.0.1:{port}"))?;
        Ok(Self { name, client, process: Process::start(command, home, port).await? })
    }

    pub async fn router(
        options: &Options,
        provider: &Provider,
        overrides: Overrides<'_>,
    ) -> Result<Self> {
        let (home, port) = (TempDir::new()?, spare_port()?);
        let mut command = router_command(options, provider, &home, overrides)?;
        command.args(["serve", "--listen", &format!("127.0.0.1:{port}")]);
        Self::start("shift-router", &mut command, home, port).await
    }
}

/// The router, with a config in `home` for a provider that speaks chat only.
pub fn router_command(
    options: &Options,
    provider: &Provider,
    home: &TempDir,
    overrides: Overrides<'_>,
) -> Result<Command> {
    let (file, data_dir) = (home.path().join("shift-router.toml"), home.path().join("data"));
    let config = format!(
        r#"
        server.data_dir = {data_dir:?}
        providers.sim = {{ base_url = "{}/v1", api = "chat", api_key_env = "SIM_KEY" }}
        tiers.fast.routes = ["sim/small"]
        tiers.smart.routes = ["sim/large"]
        models."sim/small".price = {{ input = 1.0, output = 4.0, cache_read = 0.1 }}
        models."sim/large".price = {{ input = 10.0, output = 40.0, cache_read = 1.0 }}
        "#,
        provider.origin(),
    );
    fs::write(&file, config)?;
    let mut command = process::command(options.router.canonicalize()?);
    let keys = [("API_KEY", KEY), ("ADMIN_KEY", ADMIN_KEY)];
    for (name, value) in keys.iter().chain(overrides) {
        command.env(format!("SHIFT_ROUTER_{name}"), value);
    }
    command.env("SIM_KEY", "sk-provider-0123456789").arg("--config").arg(file);
    Ok(command)
}
