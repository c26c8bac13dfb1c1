//! The command line, one file a command.

// First, so that in every command `print!`, `println!` and `eprintln!` are the ones in `output`,
// which do not panic on a closed pipe. Print with those, never through `stdout()`.
#[macro_use]
mod output;

mod client;
mod completions;
mod dashboard;
mod demo;
mod health;
mod keys;
mod rate;
mod replay;
mod report;
mod serve;
mod simulate;
mod stand_in;
mod status;
mod watch;

use std::{path::PathBuf, process::ExitCode};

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
    /// Watch the router work on simulated providers: no key, no network
    Demo(demo::Args),
    /// Run the router
    Serve(serve::Args),
    /// Show routing state, route health and today's spend
    Status(status::Args),
    /// Follow decisions as they are made
    Watch(watch::Args),
    /// Show calls, tokens, cost and savings for any period
    Report(report::Args),
    /// Say whether a decision suited its task
    Rate(rate::Args),
    /// Estimate what other routing settings would have cost
    Replay(replay::Args),
    /// Print a link that signs in to the dashboard
    Dashboard,
    /// Add, list, limit and revoke the keys that clients use to reach the router
    Keys(keys::Args),
    /// Exit with 0 if the router is running; for a container's health check
    Health(health::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Run the simulated provider alone
    #[command(hide = true)]
    Simulate(simulate::Args),
}

impl Cli {
    pub async fn run(self) -> ExitCode {
        match self.dispatch().await {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error:#}");
                ExitCode::FAILURE
            }
        }
    }

    async fn dispatch(self) -> anyhow::Result<()> {
        let sources = Sources { file: self.config, ..Sources::default() };
        match self.command {
            Command::Serve(args) => serve::run(args, sources).await,
            Command::Demo(args) => demo::run(args).await,
            Command::Status(args) => status::run(args, sources).await,
            Command::Watch(args) => watch::run(args, sources).await,
            Command::Report(args) => report::run(args, sources).await,
            Command::Rate(args) => rate::run(args, sources).await,
            Command::Replay(args) => replay::run(args, sources).await,
            Command::Dashboard => dashboard::run(sources).await,
            Command::Keys(args) => keys::run(args, sources).await,
            Command::Health(args) => health::run(args, sources).await,
            Command::Completions(args) => completions::run(args),
            Command::Simulate(args) => simulate::run(args).await,
        }
    }
}
