//! `pbsnodes -m`.

use crate::batch::testing::{Bench, caller};
use crate::model::PowerState::{self, Running, Suspend};
use crate::wire::Code;

fn change(bench: &mut Bench, user: &str, state: &str) -> Result<Option<PowerState>, Code> {
    let change = bench.batch.change_power(&caller(user), &"n1".into(), state, bench.now);
    change.map(|it| it.map(|(_, state)| state)).map_err(|it| it.code)
}

#[test]
fn only_an_idle_node_sleeps_and_it_takes_no_job_until_it_is_back() {
    let mut bench = Bench::new("n1", "");
    let job = bench.submit("");
    assert_eq!(change(&mut bench, "root", "suspend"), Err(Code::NODE_HAS_JOBS));
    bench.finish(job);
    assert_eq!(change(&mut bench, "alice", "suspend"), Err(Code::NOT_PERMITTED));
    assert_eq!(change(&mut bench, "root", "nap"), Err(Code::BAD_VALUE));
    assert_eq!(change(&mut bench, "root", "running"), Ok(None));
    assert_eq!(change(&mut bench, "root", "suspend"), Ok(Some(Suspend)));
    assert_eq!(change(&mut bench, "root", "shutdown"), Err(Code::ALREADY_ASLEEP));
    let job = bench.submit("");
    bench.report_all();
    assert_eq!(bench.state(job), 'Q');
    assert_eq!(change(&mut bench, "root", "running"), Ok(Some(Running)));
    bench.report_all();
    assert_eq!((bench.state(job), bench.view().cluster.nodes[0].power_state()), ('R', Running));
}

#[test]
fn a_node_that_did_not_go_to_sleep_is_used_again() {
    let mut bench = Bench::new("n1", "");
    change(&mut bench, "root", "hibernate").unwrap();
    let job = bench.submit("");
    bench.advance(60);
    assert_eq!(bench.state(job), 'R');
}
