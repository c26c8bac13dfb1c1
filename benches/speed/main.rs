//! Measures the release binary beside its peers and prints the tables of docs/benchmarks.md.
//!
//! It reads `/proc`, so it runs on Linux only.

mod client;
mod contender;
mod cpu;
mod judge;
mod memory;
mod operations;
mod peers;
mod process;
mod provider;
mod table;
mod text;
mod tls;
mod traffic;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    Cpu,
    Memory,
    Paths,
    Growth,
    Judge,
    Operations,
}

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Options {
    /// The sections to run [default: all]
    sections: Vec<Section>,
    /// Run only the CPU rows whose name contains this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// A Python environment that has the peers [default: install them under target/tmp]
    #[arg(long, value_name = "DIR", env = "BENCH_PEERS")]
    peers: Option<PathBuf>,
    /// Measure the router alone
    #[arg(long)]
    no_peers: bool,
    /// The binary to measure
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_shift-router"))]
    router: PathBuf,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The least that one run lasts
    #[arg(long, default_value = "700ms", value_parser = humantime::parse_duration)]
    run_time: Duration,
    /// Set by `cargo bench`, and not by `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let options = Options::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    #[expect(deprecated, reason = "reqwest wants a provider, though nothing here uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let provider = provider::Provider::start()?;
    println!("{}\n", process::machine()?);
    let chosen = |it: &&Section| options.sections.is_empty() || options.sections.contains(it);
    for section in Section::value_variants().iter().filter(chosen) {
        let table = match section {
            Section::Cpu => cpu::beside_peers(&options, &provider).await,
            Section::Memory => memory::beside_peers(&options, &provider).await,
            Section::Paths => cpu::other_paths(&options, &provider).await,
            Section::Growth => cpu::growth(&options, &provider).await,
            Section::Judge => judge::first_tokens(&options, &provider).await,
            Section::Operations => operations::timings(&options, &provider).await,
        };
        println!("{}", table?);
    }
    Ok(())
}
