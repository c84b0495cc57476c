//! Torque's accounting log.

use crate::batch::testing::Bench;
use crate::batch::{Event, accounting};
use crate::model::ExitStatus;

fn log(bench: &Bench) -> Vec<String> {
    let record = |event: &Event| match event {
        Event::Job(step, job) => accounting::record(step, job, bench.view(), bench.now),
        _ => None,
    };
    bench.events.iter().filter_map(record).collect()
}

#[test]
fn the_records_are_torques_with_the_gpus_of_the_whole_job() {
    let mut bench = Bench::new("n1 np=4 gpus=2\nn2 np=4 gpus=2", "");
    let job = bench.submit("-l nodes=2:ppn=2,walltime=60 -W x=GRES:gpu@1 -N a;b -A lab");
    let hosts = crate::wire::hosts::exec_host(bench.allocation(job).unwrap());
    bench.end(job, ExitStatus(3));
    let start = format!(
        "0.head;user=alice group=alice account=lab jobname=a_b queue=batch ctime=1767614400 \
         qtime=1767614400 etime=1767614400 start_count=1 start=1767614400 owner=alice@head \
         exec_host={hosts} Resource_List.nodes=2:ppn=2 Resource_List.walltime=00:01:00 \
         Resource_List.nodect=2 Resource_List.neednodes=2:ppn=2 Resource_List.gpus=4 "
    );
    let end = "session=0 total_execution_slots=4 unique_node_count=2 end=1767614400 Exit_status=3 \
               resources_used.cput=0 resources_used.vmem=0kb resources_used.walltime=00:00:00 \
               resources_used.mem=0kb resources_used.energy_used=0";
    let wanted = ["Q;0.head;queue=batch".into(), format!("S;{start}"), format!("E;{start}{end}")];
    assert_eq!(log(&bench), wanted.map(|line| format!("01/05/2026 12:00:00;{line}\n")));
}

#[test]
fn reruns_deletions_and_aborts_have_their_letters() {
    let mut bench = Bench::new("n1 np=1", "");
    let job = bench.submit("");
    bench.submit("-W depend=afterok:0");
    bench.batch.rerun(job, "requeued".into(), bench.now).unwrap();
    bench.bury();
    bench.qdel("root", job).unwrap();
    bench.qdel("root", job).unwrap();
    bench.bury();
    let log = log(&bench);
    let kinds: Vec<_> = log.iter().map(|line| &line[20..23]).collect();
    assert_eq!(kinds, ["Q;0", "S;0", "Q;1", "R;0", "S;0", "D;0", "E;0", "A;1"]);
    assert!(log[5].ends_with(";D;0.head;requestor=root@head\n"));
}
