//! The `bitshelf` command.

fn main() -> std::process::ExitCode {
    bitshelf_cli::run(std::env::args_os()).into()
}
