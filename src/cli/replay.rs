use anyhow::Context;
use http::Method;
use serde_json::json;

use super::{client::Records, output::print_json};
use crate::{
    admin::{
        Period,
        replay::{self, Replay},
    },
    config::{Sources, edit::Change},
    domain::Gear,
};

#[derive(clap::Args)]
pub struct Args {
    /// As if every turn had run in this gear: eco, default or sport
    #[arg(long)]
    gear: Option<Gear>,
    /// As if a routing setting had this value, such as routing.downgrade_memory=1; repeat it for more
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, sources: Sources) -> anyhow::Result<()> {
    let change = |text: &String| {
        let (key, value) = text.split_once('=').context("--set takes KEY=VALUE")?;
        anyhow::Ok(Change::set(key.trim(), value)?)
    };
    let changes = args.set.iter().map(change).collect::<Result<Vec<_>, _>>()?;
    let replay: Replay = match Records::find(&sources).await? {
        Records::Server(client) => {
            let mut body = json!(args.period);
            (body["gear"], body["changes"]) = (json!(args.gear), json!(changes));
            client.send(Method::POST, "/replay", &body).await?
        }
        Records::Ledger(history) => {
            let settings = sources.load_config()?.resolve_offline()?;
            replay::run(&history, &settings, &args.period.filter()?, args.gear, changes).await?
        }
    };
    if args.json {
        return print_json(&replay);
    }
    print!("{}", replay.to_table());
    Ok(())
}
