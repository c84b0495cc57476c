fn main() -> std::process::ExitCode {
    lanai::run(std::env::args_os())
}
