//! The `icestream` command: the REST gateway, and the tools around a binding. It holds no table logic.

mod catalog;
mod gateway;
#[expect(dead_code, reason = "no command takes a table yet")]
mod lookup;
mod services;
mod storage;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use icestream_core::Result;
use tracing_subscriber::EnvFilter;

use crate::services::Services;

/// Fresh reads and cheap primary keys for Iceberg tables that are fed from Kafka.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 fine, 1 a check found a difference, 2 anything else.")]
struct Arguments {
    /// A Java properties file with the icestream.* catalog properties and the REST catalog's own
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Stand in front of a REST catalog: /live for readers, /write for writers
    Serve(gateway::Options),
}

const FAILED: u8 = 2;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,icestream=info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    run(arguments).unwrap_or_else(|error| {
        eprintln!("icestream: {error}");
        ExitCode::from(FAILED)
    })
}

/// Commands run on the main thread, outside the runtime, because the core blocks.
fn run(arguments: Arguments) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let services = Services::new(arguments.config.as_deref(), runtime.handle().clone())?;
    let outcome = match arguments.command {
        Command::Serve(options) => runtime.block_on(gateway::serve(services, options)),
    };
    runtime.shutdown_background();
    outcome
}
