//! The time of one pass of the scheduler. Arguments pick scenes by name; `million` runs only then.

use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use lanai::bench::{Gpus, Stage};

struct Scene {
    name: &'static str,
    passes: usize,
    set_up: fn() -> anyhow::Result<Stage>,
}

const SCENES: [Scene; 7] = [
    Scene { name: "plain", passes: 201, set_up: Stage::beside_maui },
    Scene { name: "busy", passes: 201, set_up: || Stage::busy(Gpus::Counted) },
    Scene { name: "gpus", passes: 201, set_up: || Stage::busy(Gpus::Described) },
    Scene { name: "planning", passes: 21, set_up: Stage::planning },
    Scene { name: "large", passes: 21, set_up: || Stage::large(100_000) },
    Scene { name: "idle", passes: 3, set_up: || Stage::idle(50_000) },
    Scene { name: "million", passes: 5, set_up: || Stage::large(1_000_000) },
];

fn main() -> anyhow::Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |scene: &&Scene| match names.is_empty() {
        true => scene.name != "million",
        false => names.iter().any(|name| name == scene.name),
    };
    for Scene { name, passes, set_up } in SCENES.iter().filter(is_wanted) {
        let stage = set_up()?;
        let mut times: Vec<_> = (0..*passes).map(|_| time(|| stage.pass())).collect();
        times.sort();
        let (median, slowest) = (times[passes / 2], times[passes - 1]);
        let first = time(|| stage.first_pass());
        let (running, queued, busy) = (stage.running(), stage.queued(), stage.percent_busy());
        let (started, reserved) = stage.pass();
        writeln!(
            std::io::stdout(),
            "{name}: median {median:.2?}, slowest {slowest:.2?}, first {first:.2?} ({running} \
             running, {busy}% busy, {queued} queued, {started} started, {reserved} reserved)"
        )?;
    }
    Ok(())
}

#[inline(never)]
fn time<T>(work: impl Fn() -> T) -> std::time::Duration {
    let start = Instant::now();
    black_box(work());
    start.elapsed()
}
