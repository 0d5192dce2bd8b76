//! The `metacore` program.

mod cli;

fn main() -> std::process::ExitCode {
    // First of all: this path starts every confined process, and must cost next to nothing.
    if std::env::args_os().nth(1).is_some_and(|first| first == metacore_sandbox::SHIM_ARG) {
        metacore_sandbox::shim_main();
    }
    cli::main()
}
