//! What a mom is told, above all a stock one.

use crate::batch::attributes_for_mom;
use crate::batch::testing::Bench;
use crate::model::JobId;
use crate::wire::{Attribute, list};

fn stock(nodes: &str) -> Bench {
    let mut bench = Bench::new(nodes, "");
    for node in bench.view().cluster.nodes.clone() {
        bench.report(node.name().as_str(), &[]);
    }
    bench.settle();
    bench
}

/// The user has passed on a choice of their own.
fn told(bench: &Bench, job: JobId) -> Vec<Attribute> {
    let (job, variables) = (bench.job(job), b"A=1,CUDA_VISIBLE_DEVICES=7,ROCR_VISIBLE_DEVICES=7");
    attributes_for_mom(bench.view(), "head", job, job.running().unwrap(), variables)
}

/// `exec_gpus`, and the job's variables.
fn gpus(bench: &mut Bench, options: &str) -> (Option<String>, String) {
    let job = bench.submit(options);
    let told = told(bench, job);
    let variables = list::split(&Attribute::find(&told, "Variable_List").unwrap().value);
    let variables: Vec<_> = variables.iter().map(ToString::to_string).collect();
    (Attribute::find(&told, "exec_gpus").map(|it| it.text().into()), variables.join(" "))
}

fn sees(list: &str) -> String {
    format!("A=1 CUDA_VISIBLE_DEVICES={list}")
}

#[test]
fn the_jobs_own_gpus_replace_the_users_choice() {
    let mut bench = stock("n1 np=8 gpus=3");
    bench.submit("-l gpus=1");
    assert_eq!(gpus(&mut bench, "-l gpus=2"), (Some("n1-gpu/1+n1-gpu/2".into()), sees("1,2")));
}

#[test]
fn a_job_without_gpus_sees_none_on_a_gpu_node() {
    let mut bench = stock("n1 np=8 gpus=2\ncpu np=8");
    assert_eq!(gpus(&mut bench, "-l nodes=n1"), (None, sees("")));
    assert_eq!(gpus(&mut bench, "-l nodes=cpu"), (None, "A=1".into()));
}

#[test]
fn a_site_that_declares_no_gpus_keeps_the_users_choice() {
    let (_, variables) = gpus(&mut stock("n1 np=8"), "");
    assert_eq!(variables, "A=1 CUDA_VISIBLE_DEVICES=7 ROCR_VISIBLE_DEVICES=7");
}

#[test]
fn stock_moms_get_the_same_numbers_where_those_are_free() {
    let mut bench = stock("a np=8 gpus=2\nb np=8 gpus=2");
    bench.submit("-l nodes=a:gpus=1");
    assert_eq!(
        gpus(&mut bench, "-l nodes=a:gpus=1+b:gpus=1"),
        (Some("a-gpu/1+b-gpu/1".into()), sees("1"))
    );
}

/// `first` has only GPU 1 free and `second` only GPU 0. Gives the job that holds `first`'s GPU 0.
fn stagger(bench: &mut Bench, first: &str, second: &str) -> JobId {
    let jobs = [first, second, second].map(|node| bench.submit(&format!("-l nodes={node}:gpus=1")));
    bench.finish(jobs[1]);
    jobs[0]
}

#[test]
fn the_one_list_for_all_hosts_names_no_gpu_of_another_job() {
    let mut bench = stock("a np=8 gpus=2\nb np=8 gpus=2");
    stagger(&mut bench, "a", "b");
    assert_eq!(
        gpus(&mut bench, "-l nodes=a:gpus=1+b:gpus=1"),
        (Some("a-gpu/1+b-gpu/0".into()), sees(""))
    );
}

const CLASHING: &str = "node1 np=8 gpus=2\nnode10 np=8 gpus=2";

#[test]
fn node1_is_never_sent_the_numbers_of_node10() {
    assert_eq!(gpus(&mut stock(CLASHING), "-l nodes=2:gpus=1"), (None, sees("0")));
}

#[test]
fn node1_and_node10_share_a_job_only_with_equal_numbers() {
    let mut bench = stock(CLASHING);
    let in_the_way = stagger(&mut bench, "node1", "node10");
    let job = bench.submit("-l nodes=2:gpus=1");
    assert!(bench.why(job).ends_with("would misread its GPU numbers"));
    bench.finish(in_the_way);
    assert_eq!(bench.holding(job), "node10:1 gpu 0 + node1:1 gpu 0");
}

#[test]
fn a_third_host_is_taken_in_place_of_node10() {
    let mut bench = stock(&format!("node2 np=8 gpus=2\n{CLASHING}"));
    stagger(&mut bench, "node1", "node10");
    assert_eq!(bench.gets("-l nodes=2:gpus=1"), "node1:1 gpu 1 + node2:1 gpu 1");
}

#[test]
fn lanais_moms_take_node1_and_node10_as_they_come() {
    let mut bench = Bench::new(CLASHING, "");
    stagger(&mut bench, "node1", "node10");
    let (exec_gpus, _) = gpus(&mut bench, "-l nodes=node1:gpus=1+node10:gpus=1");
    assert_eq!(exec_gpus.unwrap(), "node1-gpu/1+node10-gpu/0");
}

#[test]
fn a_stock_mom_gets_a_port_for_each_host_and_no_resource_that_it_would_refuse() {
    let mut bench = stock("a np=8 gpus=2 ib\nb np=8 gpus=2 ib");
    bench.submit("-l nodes=a");
    let job = bench.submit("-l nodes=a:ppn=2+b,walltime=60,gres=gpu:1,feature=ib,qos=high");
    let told = told(&bench, job);
    let value = |name| Attribute::find(&told, name).unwrap().text();
    assert_eq!([value("exec_host"), value("exec_port")], ["a/1-2+b/0", "15003+15003"]);
    let resources: Vec<_> = told.iter().filter_map(|it| it.resource.as_deref()).collect();
    assert_eq!(resources, ["nodes", "walltime"]);
}
