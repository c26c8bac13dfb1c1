use super::client::Client;
use crate::config::Sources;

pub async fn run(sources: Sources) -> anyhow::Result<()> {
    println!("{}", Client::connect(&sources).await?.dashboard_link());
    Ok(())
}
