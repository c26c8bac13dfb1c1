//! Waits for the agent while standing in for it: signals go down, and its exit code comes up.

use std::io;

use tokio::process::Command;

/// The exit code, as a shell would give it.
#[cfg(unix)]
pub async fn run(command: &mut Command) -> io::Result<i32> {
    use std::{io::IsTerminal, os::unix::process::ExitStatusExt};

    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut quit) = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    // A terminal sends its keys' signals to the agent too, and a second Ctrl-C often means "quit".
    let on_terminal =
        io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
    let mut child = command.spawn()?;
    loop {
        let name = tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or_default()));
            }
            _ = interrupt.recv(), if !on_terminal => "INT",
            _ = quit.recv(), if !on_terminal => "QUIT",
            _ = terminate.recv() => "TERM",
            _ = hangup.recv() => "HUP",
        };
        // The standard library can send no signal but KILL.
        if let Some(pid) = child.id() {
            Command::new("/bin/sh").arg("-c").arg(format!("kill -s {name} {pid}")).status().await?;
        }
    }
}

#[cfg(not(unix))]
pub async fn run(command: &mut Command) -> io::Result<i32> {
    // The console sends Ctrl-C to the agent too. Listening keeps it from ending the router.
    let _interrupts = tokio::signal::windows::ctrl_c()?;
    Ok(command.status().await?.code().unwrap_or(1))
}
