fn main() -> std::process::ExitCode {
    spotlevel::main()
}
