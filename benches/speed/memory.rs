//! Resident memory, idle and with many streams open.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use shift_router::{
    domain::Tier,
    simulator::{Gate, Piece},
};

use crate::{
    Options,
    client::Reply,
    contender::Contender,
    peers::Peer,
    provider::{Provider, verdict, words},
    table::{self, Table, figure, share, under},
    traffic::{Shape, Traffic},
};

/// How many requests are on their way to a first token at any moment.
const OPENING_AT_ONCE: usize = 16;

pub async fn beside_peers(options: &Options, provider: &Provider) -> Result<Table> {
    let router = Contender::router(options, provider, &[]).await?;
    let mut figures = vec![Some(idle_and_busy(router, provider).await?)];
    for peer in Peer::ALL {
        figures.push(match peer.start(options, provider).await {
            Some(peer) => Some(idle_and_busy(peer, provider).await?),
            None => None,
        });
    }
    let (idle, busy): (Vec<_>, Vec<_>) = figures.into_iter().map(Option::unzip).unzip();
    let mut table = Table::new("Resident memory, MiB", Peer::columns("State"));
    let goal = under(idle[0], 20.0);
    table.row("idle, after one turn", idle.into_iter().map(figure).chain([goal]));
    let goal = share(busy[0], &busy[2..], 3);
    table.row("1,000 open agent streams", busy.into_iter().map(figure).chain([goal]));

    let router = Contender::router(options, provider, &[]).await?;
    let held = hold(&router, provider, 5_000).await;
    let held = held.map_err(|error| println!("5,000 streams: {error:#}\n")).ok();
    let goal = format!("no failure: {}", table::verdict(held.is_some()));
    let cells = [held, None, None, None].map(figure).into_iter().chain([goal]);
    table.row("5,000 open agent streams", cells);
    Ok(table)
}

async fn idle_and_busy(contender: Contender, provider: &Provider) -> Result<(f64, f64)> {
    provider.replay(words(40), verdict(Tier::Fast));
    for step in Traffic::new(Shape { at_once: 1, ..Shape::SMALL }, 0).lap() {
        contender.client.send(step).await.context(contender.name)?;
    }
    tokio::time::sleep(crate::cpu::SETTLE).await;
    let idle = contender.process.resident_mib();
    Ok((idle, hold(&contender, provider, 1_000).await.context(contender.name)?))
}

/// The memory in use while `count` conversations each wait mid-answer. All must then end well.
async fn hold(contender: &Contender, provider: &Provider, count: usize) -> Result<f64> {
    let gate = Gate::closed();
    provider.replay(words(20).interrupted_by(Piece::Wait(gate.clone())), verdict(Tier::Fast));
    let shape = Shape { earlier_calls: 47, ..Shape::STREAM };
    let steps = stream::iter(1..=count).map(|seed| Traffic::new(shape, seed as u64).next_step());
    let opening = steps.map(|step| contender.client.begin(step));
    let open: Vec<Reply> = opening.buffer_unordered(OPENING_AT_ONCE).try_collect().await?;
    let resident = contender.process.resident_mib();
    gate.open();
    for reply in open {
        reply.finish().await?;
    }
    Ok(resident)
}
