//! The `subseg` command.

fn main() -> std::process::ExitCode {
    subseg::cli::main(std::env::args_os()).into()
}
