//! Runs the fault simulation: `cargo bench --features bench --bench faults -- [FIRST..END | SEED]`.

use std::io::{Write, stdout};
use std::time::Instant;

fn main() -> anyhow::Result<()> {
    // Cargo adds `--bench`.
    let seeds = std::env::args().skip(1).find(|word| !word.starts_with("--"));
    let began = Instant::now();
    let report = lanai::faults::Report::of(seeds.as_deref().unwrap_or("0..10000"))?;
    writeln!(stdout(), "{report}\n{:.1?}", began.elapsed())?;
    anyhow::ensure!(report.is_clean(), "name one of these seeds to see its trace");
    Ok(())
}
