//! The command line, one file a command.

mod serve;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::config::Sources;

/// Sends each turn of a coding agent to a fast or a smart model.
#[derive(Parser)]
#[command(name = "shift-router", version)]
pub struct Cli {
    /// The config file [default: shift-router.toml in the platform's config folder]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the router
    Serve(serve::Args),
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<()> {
        let sources = Sources { file: self.config, ..Sources::default() };
        match self.command {
            Command::Serve(args) => serve::run(args, sources).await,
        }
    }
}
