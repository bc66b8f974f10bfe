fn main() -> std::process::ExitCode {
    jetgov_daemon::main()
}
