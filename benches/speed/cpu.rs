//! CPU time per request: beside the peers, on the router's other paths, and as requests grow.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shift_router::{
    domain::{Api, Tier},
    simulator::Answer,
};
use tempfile::TempDir;

use crate::{
    Options,
    client::Client,
    contender::{Contender, Overrides},
    peers::Peer,
    process::{Process, command, installed, spare_port},
    provider::{Provider, one_event_of, paced, verdict, words},
    table::{Table, figure, median, share, under},
    tls::{Secured, secure},
    traffic::{Shape, Traffic},
};

/// The router saves in the background. Its clock is read this long after its run, to count that.
pub const SETTLE: Duration = Duration::from_millis(1100);
const MAX_REQUESTS_PER_RUN: usize = 100_000;

struct Workload {
    name: String,
    shape: Shape,
    answer: Answer,
    tier: Tier,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    cpu_us: Option<f64>,
    first_token_ms: Option<f64>,
    request_kb: Option<f64>,
}

/// One run's requests: the size and the time to the first token of each.
type Run = Vec<(usize, f64)>;

impl Workload {
    fn new(name: impl Into<String>, shape: Shape) -> Self {
        let answer = if shape.stream { paced() } else { words(40) };
        Self { name: name.into(), shape, answer, tier: Tier::Fast }
    }

    fn is_chosen(&self, options: &Options) -> bool {
        self.name.contains(&options.only)
    }

    /// Runs each contender in turn, again and again, on the same requests. The router is first.
    async fn measure(
        &self,
        options: &Options,
        provider: &Provider,
        contenders: &[Option<&Contender>],
    ) -> Result<Vec<Cost>> {
        provider.replay(self.answer.clone(), verdict(self.tier));
        let seed = fastrand::u64(..);
        let mut lanes: Vec<_> = (contenders.iter().flatten())
            .map(|contender| (contender, Traffic::new(self.shape, seed), Vec::new(), Run::new()))
            .collect();
        for (contender, ..) in &lanes {
            let warm_up = Traffic::new(self.shape, !seed).next_step();
            contender.client.send(warm_up).await.context(contender.name)?;
        }
        for _ in 0..options.runs {
            let mut settling = None;
            for (place, (contender, traffic, cpu_us, requests)) in lanes.iter_mut().enumerate() {
                let before = contender.process.cpu_time();
                let run = run(&contender.client, traffic, options.run_time).await;
                let run = run.with_context(|| format!("{} on {}", contender.name, self.name))?;
                let (process, count) = (&contender.process, run.len() as f64);
                let mut read = move || {
                    cpu_us.push(process.cpu_time().since(&before).as_secs_f64() * 1e6 / count);
                };
                requests.extend(run);
                if place == 0 { settling = Some((Instant::now() + SETTLE, read)) } else { read() }
            }
            if let Some((settled, mut read)) = settling {
                tokio::time::sleep_until(settled.into()).await;
                read();
            }
        }
        let mut costs = lanes.into_iter().map(|(_, _, cpu_us, requests)| Cost {
            cpu_us: median(cpu_us),
            first_token_ms: median(requests.iter().map(|(_, ms)| *ms)),
            request_kb: median(requests.iter().map(|(bytes, _)| *bytes as f64 / 1e3)),
        });
        Ok(contenders.iter().map(|it| it.and_then(|_| costs.next()).unwrap_or_default()).collect())
    }
}

/// Whole laps, so that there are always nine continuation steps to each turn start.
async fn run(client: &Client, traffic: &mut Traffic, least: Duration) -> Result<Run> {
    let (began, mut run) = (Instant::now(), Run::new());
    while run.is_empty() || began.elapsed() < least && run.len() < MAX_REQUESTS_PER_RUN {
        for step in traffic.lap() {
            run.push((step.body.len(), client.send(step).await?));
        }
    }
    Ok(run)
}

pub async fn beside_peers(options: &Options, provider: &Provider) -> Result<Table> {
    let mut contenders = vec![Some(Contender::router(options, provider, &[]).await?)];
    for peer in Peer::ALL {
        contenders.push(peer.start(options, provider).await);
    }
    let agent = Shape::AGENT;
    let workloads = [
        ("small", Shape::SMALL, 2),
        ("agent, with a session header", agent, 4),
        ("agent, with none", Shape { session_header: false, ..agent }, 4),
        ("large", Shape::LARGE, 3),
        ("stream", Shape::STREAM, 2),
        ("agent, Messages to chat", Shape { api: Api::Messages, ..agent }, 2),
        ("agent, Responses to chat", Shape { api: Api::Responses, ..agent }, 2),
    ];
    let mut table = Table::new("CPU per request, µs", Peer::columns("Workload"));
    for (name, shape, parts) in workloads {
        let workload = Workload::new(name, shape);
        if !workload.is_chosen(options) {
            continue;
        }
        let mut entrants: Vec<_> = contenders.iter().map(Option::as_ref).collect();
        if shape.api != Api::Chat {
            // Of the peers, only Switchyard translates.
            entrants[1..3].fill(None);
        }
        let costs = workload.measure(options, provider, &entrants).await?;
        let cpu: Vec<_> = costs.iter().map(|cost| cost.cpu_us).collect();
        let name = format!("{name} ({} KB)", figure(costs[0].request_kb));
        table.row(&name, cpu.iter().copied().map(figure).chain([share(cpu[0], &cpu[2..], parts)]));
        if shape.stream {
            let direct = Client::new(provider.origin())?;
            let direct = run(&direct, &mut Traffic::new(shape, 0), options.run_time).await?;
            let direct = median(direct.into_iter().map(|(_, ms)| ms));
            let added = |cost: &Cost| Some(cost.first_token_ms? - direct?);
            let cells = costs.iter().map(added).map(figure).chain([under(added(&costs[0]), 1.0)]);
            table.row("stream: added to the first token, ms", cells);
        }
    }
    Ok(table)
}

/// A router of its own for one workload. None if the workload was not chosen.
async fn alone(
    options: &Options,
    provider: &Provider,
    workload: &Workload,
    overrides: Overrides<'_>,
) -> Result<Option<Cost>> {
    if !workload.is_chosen(options) {
        return Ok(None);
    }
    let router = Contender::router(options, provider, overrides).await?;
    Ok(workload.measure(options, provider, &[Some(&router)]).await?.pop())
}

async fn redis() -> Result<(Process, String)> {
    let port = spare_port()?;
    let mut server = command(installed("redis-server")?);
    server.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
    let process = Process::start(&mut server, TempDir::new()?, port).await?;
    Ok((process, format!("redis://127.0.0.1:{port}")))
}

pub async fn other_paths(options: &Options, provider: &Provider) -> Result<Table> {
    let (agent, speaks) = (Shape::AGENT, "PROVIDERS__SIM__API");
    let in_api = |name, shape, api| Workload::new(name, Shape { api, ..shape });
    let orchestrated = Workload { tier: Tier::Smart, ..Workload::new("agent, on smart", agent) };
    let mut paths = vec![
        (in_api("agent, Responses", agent, Api::Responses), vec![(speaks, "responses")]),
        (in_api("agent, Messages", agent, Api::Messages), vec![(speaks, "messages")]),
        (in_api("agent, chat to Messages", agent, Api::Chat), vec![(speaks, "messages")]),
        (in_api("stream, Responses", Shape::STREAM, Api::Responses), vec![(speaks, "responses")]),
        (in_api("stream, Messages to chat", Shape::STREAM, Api::Messages), vec![]),
        (orchestrated, vec![]),
    ];
    let secured = secure(provider).await.map_err(|error| println!("TLS is missing: {error:#}\n"));
    if let Ok(Secured { base_url, certificate, .. }) = &secured {
        let certificate = certificate.to_str().context("the temporary folder's name")?;
        let tls = vec![("PROVIDERS__SIM__BASE_URL", &**base_url), ("SERVER__CA_FILE", certificate)];
        paths.push((Workload::new("agent, TLS to the provider", agent), tls.clone()));
        paths.push((Workload::new("stream, TLS to the provider", Shape::STREAM), tls));
    }
    let redis = redis().await.map_err(|error| println!("Redis is missing: {error:#}\n")).ok();
    if let Some((_, url)) = &redis {
        let shared = vec![("STORE__CONVERSATIONS", url.as_str())];
        let no_header = Shape { session_header: false, ..agent };
        paths.push((Workload::new("agent, Redis", agent), shared.clone()));
        paths.push((Workload::new("agent, Redis, no session header", no_header), shared));
    }
    let columns = ["Workload", "CPU per request, µs", "First token, ms"];
    let mut table = Table::new("The router's other paths", columns);
    for (workload, settings) in paths {
        if let Some(cost) = alone(options, provider, &workload, &settings).await? {
            table.row(&workload.name, [cost.cpu_us, cost.first_token_ms].map(figure));
        }
    }
    Ok(table)
}

pub async fn growth(options: &Options, provider: &Provider) -> Result<Table> {
    let base = Shape { at_once: 1, session_header: false, ..Shape::AGENT };
    let body = |name, api| {
        [1, 10].map(|n| Workload::new(name, Shape { api, result_bytes: n * 43_000, ..base }))
    };
    let messages = [1, 10].map(|n| {
        let shape = Shape { earlier_calls: n * 500 - 15, result_bytes: 200, ..base };
        Workload::new("1,000 and 10,000 messages", shape)
    });
    let event = [1, 10].map(|n| Workload {
        answer: one_event_of(n * 1_000_000),
        ..Workload::new(
            "an event of 1 and 10 MB",
            Shape { stream: true, at_once: 1, ..Shape::SMALL },
        )
    });
    let pairs = [
        body("a body of 2 and 20 MB", Api::Chat),
        body("a body of 2 and 20 MB, Messages to chat", Api::Messages),
        messages,
        event,
    ];
    let columns = ["Input", "Smaller, CPU ms", "Ten times larger", "Ratio"];
    let mut table = Table::new("Growth", columns);
    for [smaller, larger] in pairs.iter().filter(|[it, _]| it.is_chosen(options)) {
        let cpu_ms = async |workload| {
            let cost = alone(options, provider, workload, &[]).await?;
            anyhow::Ok(cost.and_then(|cost| cost.cpu_us).map(|us| us / 1e3))
        };
        let (less, more) = (cpu_ms(smaller).await?, cpu_ms(larger).await?);
        let ratio = less.zip(more).map(|(less, more)| more / less);
        table.row(&smaller.name, [less, more, ratio].map(figure));
    }
    Ok(table)
}
