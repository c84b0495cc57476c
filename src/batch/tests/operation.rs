//! Who administers from where, and the mode in which the server starts.

use crate::batch::maui::diagnose_jobs::DiagnoseJobs;
use crate::batch::maui::schedctl::Schedctl;
use crate::batch::maui::{Asked, Instruction, Question};
use crate::batch::testing::{Bench, caller};
use crate::batch::{Caller, Standing};
use crate::model::Seconds;
use crate::policy::AdminLevel::{Admin1, Admin2};

#[test]
fn an_admin1_has_all_rights_only_on_the_admin_hosts() {
    let mut bench = Bench::new("n1", "ADMIN1 ann\nADMINHOSTS login.example.org");
    let ann =
        |host: &str| Caller { host: host.into(), standing: Standing::Remote, ..caller("ann") };
    let callers = [ann("login"), ann("n1"), caller("ann"), caller("root")];
    let levels = callers.map(|it| it.admin_level(bench.view()).unwrap());
    assert_eq!(levels, [Admin1, Admin2, Admin2, Admin1]);
    let refusal = Schedctl::Pause.carry_out(&mut bench.batch, &ann("n1"), bench.now).unwrap_err();
    assert!(refusal.text.contains("n1 is not in ADMINHOSTS"), "{refusal}");
}

#[test]
fn in_test_mode_no_job_starts_until_scheduling_is_resumed() {
    let mut bench = Bench::new("n1", "SCHEDCFG[s] MODE=TEST");
    let job = bench.submit("-l nodes=1");
    assert_eq!(bench.state(job), 'Q');
    let resume = Schedctl::Resume { after: Seconds(0) };
    resume.carry_out(&mut bench.batch, &caller("root"), bench.now).unwrap();
    bench.settle();
    assert_eq!(bench.state(job), 'R');
}

#[test]
fn servermode_wins_over_schedcfg() {
    assert!(!Bench::new("n1", "SERVERMODE NORMAL\nSCHEDCFG[s] MODE=TEST").view().paused);
}

#[test]
fn only_administrators_diagnose_jobs() {
    let mut bench = Bench::new("n1", "ADMIN3 carol");
    for _ in 0..3 {
        bench.submit("-l nodes=1,walltime=60");
    }
    let ask = |user| {
        let asked = Asked { view: bench.view(), caller: &caller(user), now: bench.now };
        DiagnoseJobs::default().answer(&asked)
    };
    assert!(ask("alice").is_err());
    let reserved: Vec<_> = ask("carol").unwrap().iter().map(|job| job.has_reservation).collect();
    assert_eq!(reserved, [true, true, false]);
}

#[test]
fn a_step_is_the_only_iteration_of_a_pause() {
    let mut bench = Bench::new("n1", "");
    let iterations = [Schedctl::Pause, Schedctl::Step].map(|it| {
        let answer = it.carry_out(&mut bench.batch, &caller("root"), bench.now).unwrap();
        bench.advance(60);
        answer.iteration
    });
    assert_eq!(iterations[1], iterations[0] + 1);
}
