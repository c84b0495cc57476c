//! qsub without the rest of the program, which takes longer to load than a submission does.

fn main() -> std::process::ExitCode {
    lanai::run_qsub(std::env::args_os())
}
