use anyhow::{Context, ensure};

use super::{output::printable, tiers::TierFlags};
use crate::{
    config::{Sources, edit},
    domain::{Route, Tier},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tiers: TierFlags,
    /// Replace a file that is already there
    #[arg(long)]
    force: bool,
}

pub fn run(Args { tiers, force }: Args, sources: Sources) -> anyhow::Result<()> {
    let path = sources.path()?;
    ensure!(
        force || path.symlink_metadata().is_err(),
        "{} already exists: change it with `shift-router config set`, or replace it with --force",
        path.display()
    );
    let text = fill_in(edit::EXAMPLE, Tier::Fast, &tiers.fast)?;
    edit::replace(&path, &fill_in(&text, Tier::Smart, &tiers.smart)?)?;
    println!("Wrote {}", printable(&path.display().to_string()));
    match sources.load() {
        _ if tiers.fast.is_empty() && tiers.smart.is_empty() => {
            println!("Next: set both tiers' routes in it, and run `shift-router check`.");
        }
        Ok(_) => println!("Next: `shift-router check`, then `shift-router serve`."),
        Err(missing) => {
            println!("Before `shift-router check`: {}", printable(&missing.to_string()))
        }
    }
    Ok(())
}

/// Puts the routes where the tier's commented-out example was. Their providers are not looked up,
/// since a provider's table can only be added once there is a file.
fn fill_in(text: &str, tier: Tier, routes: &[String]) -> anyhow::Result<String> {
    if routes.is_empty() {
        return Ok(text.to_owned());
    }
    let routes = routes.iter().map(|route| route.parse::<Route>()).collect::<Result<Vec<_>, _>>();
    let routes = toml::Value::try_from(routes.with_context(|| format!("--{tier}"))?)?;
    let example = (text.lines().skip_while(|line| *line != format!("[tiers.{tier}]")))
        .find(|line| line.starts_with("# routes ="))
        .context("the example file has no routes to fill in")?;
    Ok(text.replacen(example, &format!("routes = {routes}"), 1))
}
