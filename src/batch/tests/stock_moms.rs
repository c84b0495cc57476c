//! Torque's own moms of 4.2, and those with cgroups.

use itertools::Itertools;

use crate::batch::testing::Bench;
use crate::batch::{Errand, attributes_for_mom, output_to_copy};
use crate::model::{Bytes, JobId, Seconds};
use crate::wire::{Attribute, NodeStatus, Object, ObjectKind};

const TWO: &str = "node10 np=4 gpus=2\nnode1 np=4 gpus=2";

fn hear(bench: &mut Bench, node: &str, items: &[&str]) {
    let name = format!("node={node}");
    let items = items.iter().copied().chain([&name, "physmem=64gb"]).map(Into::into).collect();
    let status = NodeStatus { ports: <_>::default(), items };
    bench.batch.report(&node.into(), &status, bench.now).unwrap();
    bench.settle();
}

fn cluster(items: &[&str]) -> Bench {
    let mut bench = Bench::new(TWO, "");
    hear(&mut bench, "node1", items);
    hear(&mut bench, "node10", items);
    bench
}

/// Two cores of two threads each, on two memory nodes.
fn with_cgroups(gpus: &str) -> Bench {
    let layout = format!(
        r#"layout={{"numanode":{{"os_index":0,"cores":"0","threads":"1"{gpus}}},
                    "numanode":{{"os_index":1,"cores":"2","threads":"3"}}}}"#
    );
    cluster(&["version=6.1.3", &layout])
}

/// `name=value` for each attribute of the job's start whose name begins with one of `names`.
fn told(bench: &Bench, job: JobId, names: &[&str]) -> Vec<String> {
    let (job, variables) = (bench.job(job), b"CUDA_VISIBLE_DEVICES=7");
    let all = attributes_for_mom(bench.view(), "head", job, job.running().unwrap(), variables);
    let named = |name: &&str| all.iter().filter(|it| it.name.starts_with(*name)).collect_vec();
    names.iter().flat_map(named).map(|it| format!("{}={}", it.full_name(), it.value)).collect()
}

#[test]
fn a_mom_of_4_2_gets_a_host_and_a_port_for_each_core() {
    let mut bench = cluster(&[]);
    let job = bench.submit("-l nodes=node1:ppn=2+node10");
    let expected = ["exec_host=node1/0+node1/1+node10/0", "exec_port=15003+15003+15003"];
    assert_eq!(told(&bench, job, &["exec_", "cpuset"]), expected);
}

#[test]
fn a_job_stays_on_moms_of_one_build() {
    let mut bench = cluster(&["version=6.1.3"]);
    hear(&mut bench, "node1", &[]);
    let job = bench.submit("-l nodes=2:ppn=4");
    assert!(bench.why(job).contains("kinds cannot share a job"), "{}", bench.why(job));
    hear(&mut bench, "node1", &["version=6.1.3"]);
    assert_eq!(bench.holding(job), "node10:4 gpu 0,1 + node1:4 gpu 0,1");
}

#[test]
fn moms_with_cgroups_get_processors_and_memory_nodes_with_node1_first() {
    let mut bench = with_cgroups("");
    let job = bench.submit("-l nodes=node10:ppn=2+node1:ppn=3");
    let expected = ["cpuset_string=node1:0-2+node10:0,2", "memset_string=node1:0-1+node10:0-1"];
    assert_eq!(told(&bench, job, &["cpuset", "memset", "gpus_", "req_"]), expected);
}

#[test]
fn moms_with_cgroups_get_each_hosts_memory_limit() {
    let mut bench = with_cgroups("");
    let job = bench.submit("-l nodes=node10+node1:ppn=2,mem=3mb,pvmem=2mb");
    let entries = told(&bench, job, &["req_"]).join(" ").replace("req_information.", "");
    let expected = "task_count.0=1 lprocs.0=1 memory.0=1024kb swap.0=2048kb hostlist.0=node10:ppn=1 \
                    task_count.1=1 lprocs.1=1 memory.1=2048kb swap.1=4096kb hostlist.1=node1:ppn=1";
    assert_eq!(entries, expected);
}

#[test]
fn a_job_that_can_open_only_its_own_gpus_gets_no_selector() {
    let mut bench = with_cgroups(r#","gpus":"0-1""#);
    bench.submit("-l nodes=node10:gpus=1");
    let job = bench.submit("-l nodes=node10:gpus=1+node1");
    let expected = ["gpus_reserved=node1:+node10:1", "Variable_List="];
    assert_eq!(told(&bench, job, &["gpus_", "Variable"]), expected);
}

#[test]
fn only_output_that_lies_in_the_spool_is_copied() {
    let mut bench = cluster(&[]);
    let mut copied = |options| {
        let job = bench.submit(options);
        let files = output_to_copy(&bench.view().cluster, bench.job(job)).map(|it| it.files);
        files.iter().flatten().map(|file| format!("{} {}", file.local, file.remote)).join(", ")
    };
    assert_eq!(copied("-N a"), "0.head.OU head:$HOME/a.o0, 0.head.ER head:$HOME/a.e0");
    assert_eq!(copied("-N a -W Join_Path=eo"), "1.head.ER head:$HOME/a.e1");
    assert_eq!(copied("-N a -W Keep_Files=e"), "2.head.OU head:$HOME/a.o2");
    assert_eq!(copied("-W Join_Path=oe -W Output_Path=/dev/null"), "");
}

#[test]
fn a_mom_before_6_1_is_asked_what_its_jobs_use() {
    let mut bench = cluster(&[]);
    let job = bench.submit("-l nodes=node1");
    hear(&mut bench, "node10", &["jobs= "]);
    hear(&mut bench, "node1", &["jobs=0.head"]);
    let asked = bench.orders.iter().filter(|order| matches!(order.errand, Errand::AskUsage));
    assert_eq!(asked.map(|order| order.node.name()).join(" "), "node1");

    let attributes = vec![
        Attribute::resource("resources_used", "cput", "00:01:00"),
        Attribute::resource("resources_used", "mem", "2kb"),
    ];
    let answer = [Object { kind: ObjectKind::Job, name: "0.head".into(), attributes }];
    bench.batch.take_usage(&"node10".into(), &answer, bench.now);
    assert_eq!(bench.job(job).running().unwrap().usage, None);
    bench.batch.take_usage(&"node1".into(), &answer, bench.now);
    let usage = bench.job(job).running().unwrap().usage.unwrap();
    assert_eq!((usage.cpu_time, usage.memory), (Seconds(60), Bytes(2048)));
}
