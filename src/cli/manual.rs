//! `subseg man` and `subseg completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::answer::Answer;
use super::args::Cli;

pub fn completions(shell: Shell) -> Answer {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "subseg", &mut text);
    Answer::of_document(&text)
}

/// The main page, then a section for each command with its options.
pub fn page() -> Answer {
    let mut text = Vec::new();
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let _ = clap_mangen::Man::new(command.clone()).render(&mut text);
    for subcommand in command.get_subcommands() {
        let mut options = Vec::new();
        let _ = clap_mangen::Man::new(subcommand.clone()).render_options_section(&mut options);
        let heading = format!(".SH \"SUBSEG {}\"", subcommand.get_name().to_uppercase());
        text.extend(String::from_utf8_lossy(&options).replacen(".SH OPTIONS", &heading, 1).bytes());
    }
    Answer::of_document(&text)
}
