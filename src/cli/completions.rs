use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

#[derive(clap::Args)]
#[command(after_help = "\
To install:
  shift-router completions bash > ~/.local/share/bash-completion/completions/shift-router
  shift-router completions zsh > ~/.zfunc/_shift-router
  shift-router completions fish > ~/.config/fish/completions/shift-router.fish")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "shift-router", &mut script);
    print!("{}", String::from_utf8(script)?);
    Ok(())
}
