fn main() -> std::process::ExitCode {
    jetgov::main()
}
