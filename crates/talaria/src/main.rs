//! The `talaria` program.

fn main() -> std::process::ExitCode {
    talaria::init();
    talaria::command_line()
}
