#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    gpubench::cli::main()
}
