use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use super::{client::Client, output::print_json};
use crate::{config::Sources, proxy::status::Status};

/// A status bar would rather show nothing than wait.
const LINE_LIMIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Everything on this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this key's sessions and spend
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// How many of the latest sessions to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// One line for a status bar, or nothing if no router is up
    #[arg(long, conflicts_with = "json")]
    line: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, sources: Sources) -> anyhow::Result<()> {
    let limit = if args.line { 1 } else { args.limit };
    let query = json!({"session": args.session, "key": args.key, "limit": limit});
    let fetch = async {
        let client = Client::connect(&sources).await?;
        anyhow::Ok((client.get::<Status>("/status", &query).await?, client))
    };
    if args.line {
        if let Ok(Ok((status, _))) = tokio::time::timeout(LINE_LIMIT, fetch).await {
            println!("{}", status.line());
        }
        return Ok(());
    }
    let (status, client) = fetch.await?;
    if let Some(session) = &args.session {
        ensure!(!status.sessions.is_empty(), "the router holds no session named {session:?}");
    }
    if args.json {
        return print_json(&status);
    }
    println!(
        "shift-router {} at {}\n\n{}",
        status.version.escape_debug(),
        client.url(),
        status.to_text()
    );
    // The link holds the token, which must not follow a status into a file or an agent's context.
    if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        println!("Dashboard: {}", client.dashboard_link());
    } else {
        println!("Dashboard: {}/ui (`shift-router dashboard` prints a sign-in link)", client.url());
    }
    Ok(())
}
