//! `harken completions`: a script that teaches a shell the commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::io::listing::print;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(harken completions bash)    # as a line of ~/.bashrc
  harken completions zsh > \"${fpath[1]}/_harken\"
  harken completions fish > ~/.config/fish/completions/harken.fish")]
pub(crate) struct Args {
    /// The shell that is to read it
    shell: Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "harken", &mut script);
    print(&script)
}
