fn main() -> std::process::ExitCode {
    savegate::run()
}
