//! Replays the folders of `tests/scenarios`, whose `expected` files were recorded on Maui 3.3.1.
//!
//! A line of `steps` is `USER COMMAND...`, in which `{NAME}` stands for a job, or `check`, which
//! notes each job's section of showq and, on request, its hosts and the order of the idle jobs.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::batch::maui::Instruction;
use crate::batch::maui::schedctl::Schedctl;
use crate::batch::maui::setqos::SetQos;
use crate::batch::maui::setspri::SetPriority;
use crate::batch::testing::{Bench, caller};
use crate::model::{JobId, Seconds, SystemPriority, Timestamp};
use crate::sched::Pass;
use crate::syntax::{Source, fairshare_file};

struct Player {
    bench: Bench,
    jobs: Vec<(String, JobId)>,
    checks: usize,
    seen: Vec<String>,
}

impl Player {
    fn new(folder: &Path) -> Self {
        let read = |path: &Path| fs::read_to_string(folder.join(path)).unwrap();
        let mut bench = Bench::new(&read("nodes".as_ref()), &read("maui.cfg".as_ref()));
        bench.qmgr(&format!("delete queue batch\n{}", read("qmgr".as_ref()))).unwrap();
        for file in fs::read_dir(folder.join("stats")).into_iter().flatten() {
            let path = file.unwrap().path();
            let start = path.extension().unwrap().to_str().unwrap().parse().unwrap();
            let window = fairshare_file::parse(&Source::new("FS", &read(&path)), &mut Vec::new());
            bench.batch.adopt_usage(Timestamp(start), window);
        }
        Self { bench, jobs: Vec::new(), checks: 0, seen: Vec::new() }
    }

    fn job(&self, word: &str) -> JobId {
        self.jobs.iter().find(|(name, _)| name == word.trim_matches(['{', '}'])).unwrap().1
    }

    fn instruct(&mut self, user: &str, instruction: impl Instruction) {
        instruction.carry_out(&mut self.bench.batch, &caller(user), self.bench.now).unwrap();
        self.bench.settle();
    }

    fn step(&mut self, words: &[&str]) {
        match *words {
            ["check", ref options @ ..] => self.check(options),
            [user, "qsub", "-N", name, ref options @ ..] => {
                let id = self.bench.qsub(user, &options.join(" ")).unwrap();
                self.jobs.push((name.into(), id));
            }
            [user, "qdel", ref jobs @ ..] => {
                jobs.iter().for_each(|job| self.bench.qdel(user, self.job(job)).unwrap());
            }
            [_, "sleep", seconds] => self.bench.advance(seconds.parse().unwrap()),
            [user, "schedctl", "-s"] => self.instruct(user, Schedctl::Pause),
            [user, "schedctl", "-r"] => self.instruct(user, Schedctl::Resume { after: Seconds(0) }),
            [user, "setqos", qos, job] => {
                self.instruct(user, SetQos { qos: qos.into(), jobs: self.job(job).to_string() });
            }
            [user, "setspri", "-r", amount, job] => {
                let priority = SystemPriority::Relative(amount.parse().unwrap());
                self.instruct(user, SetPriority { jobs: self.job(job).to_string(), priority });
            }
            _ => panic!("the player has no {words:?}"),
        }
        self.bench.bury();
    }

    fn check(&mut self, options: &[&str]) {
        // Maui was given a few seconds to settle.
        self.bench.advance(5);
        self.checks += 1;
        let (bench, label) = (&self.bench, format!("check {}", self.checks));
        let idle =
            Pass::run(bench.view(), bench.now).eligible.iter().map(|job| job.id).collect_vec();
        let asks = |option: &str, name: &str| {
            let lists = options.iter().filter_map(|it| it.strip_prefix(option));
            lists.flat_map(|list| list.split(',')).contains(&name)
        };
        for (name, id) in &self.jobs {
            let shares = bench.allocation(*id).into_iter().flat_map(|it| &it.hosts);
            let shares = shares.map(|share| (&share.node, share.cores.count())).sorted();
            let place = match bench.state(*id) {
                'R' if asks("hosts=", name) => {
                    format!(
                        "active {}",
                        shares.map(|(node, cores)| format!("{node}:{cores}")).join(" ")
                    )
                }
                'R' if asks("spread=", name) => {
                    format!("active {}", shares.map(|(_, cores)| cores).sorted().rev().join("+"))
                }
                'R' => "active".into(),
                'C' => "gone".into(),
                _ if idle.contains(id) => "idle".into(),
                _ => "blocked".into(),
            };
            self.seen.push(format!("{label}: {name}: {place}"));
        }
        if options.contains(&"order") {
            let name = |id: &JobId| &self.jobs.iter().find(|job| job.1 == *id).unwrap().0;
            let order = if idle.is_empty() { "-".into() } else { idle.iter().map(name).join(" ") };
            self.seen.push(format!("{label}: idle order: {order}"));
        }
    }
}

#[test]
fn every_scenario_ends_as_it_did_on_maui() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios")).unwrap();
    for folder in folders.map(|folder| folder.unwrap().path()) {
        let mut player = Player::new(&folder);
        for line in fs::read_to_string(folder.join("steps")).unwrap().lines() {
            let words =
                line.split_whitespace().take_while(|word| !word.starts_with('#')).collect_vec();
            if !words.is_empty() {
                player.step(&words);
            }
        }
        let expected = fs::read_to_string(folder.join("expected")).unwrap();
        assert_eq!(player.seen, expected.lines().collect_vec(), "{}", folder.display());
    }
}
