use super::stock::{Stock, values};
use super::{Site, assert_has};
use crate::model::Duty;

const ONE: &str = "-W x=GRES:gpu@1";
const ONE_ON_EACH: &str = "-l nodes=2:ppn=1 -W x=GRES:gpu@1";
const DECLARED: &str = "NODECFG[DEFAULT] GRES=gpu:2";

impl Site {
    /// Each node has two GPUs of the type a100, and then a v100.
    fn with_types(nodes: &str) -> Self {
        let mut site = Self::new(nodes, "");
        let gres = "Name=gpu Type=a100 File=/dev/nvidia[0-1]\nName=gpu Type=v100 File=/dev/nvidia2";
        let typed = crate::batch::testing::declared_with_gres(nodes, "", gres);
        let declared = crate::batch::Declared { nodes: Vec::new(), ..typed };
        site.batch.reload(declared, site.server.now).unwrap();
        site
    }

    fn told(&self, id: &str) -> &str {
        let variables = self.server.get(id, "Variable_List");
        variables.split_once("CUDA_VISIBLE_DEVICES=").map_or("unset", |(_, list)| list)
    }

    /// A job with `gpu@1` on that node.
    fn submit_on(&mut self, node: &str) -> String {
        self.submit(&format!("-l nodes={node} {ONE}"))
    }
}

#[test]
fn the_server_assigns_the_gpus_of_its_nodes_file() {
    let mut site = Site::new("n1 np=8 gpus=2", "");
    let jobs = [ONE, "-l gres=gpus:1", ONE, ""].map(|it| site.submit(it));
    assert_eq!(site.sent("run"), ["0 n1:ppn=1:gpus=1", "1 n1:ppn=1:gpus=1", "3 n1:ppn=1"]);
    assert_eq!([site.told(&jobs[0]), site.told(&jobs[1]), site.told(&jobs[3])], ["0", "1", ""]);
    site.end(&jobs[0]);
    assert_eq!([site.server.get(&jobs[2], "exec_gpus"), site.told(&jobs[2])], ["n1-gpu/0", "0"]);
}

#[test]
fn lanai_numbers_the_gpus_of_maui_cfg_and_keeps_them_over_a_restart() {
    let mut site = Site::new("n1 np=8", DECLARED);
    let first = site.submit(ONE);
    let second = site.submit(&format!(r"-v CUDA=/opt,CUDA_VISIBLE_DEVICES=0,B=x\,y {ONE}"));
    assert_eq!(
        site.server.get(&second, "Variable_List"),
        r"CUDA=/opt,B=x\,y,CUDA_VISIBLE_DEVICES=1"
    );
    site.end(&first);
    site = site.restart(DECLARED);
    let (third, fourth) = (site.submit(ONE), site.submit(ONE));
    assert_eq!((site.told(&third), site.states(&[&fourth]).as_str()), ("0", "Q"));
    assert_eq!(site.sent("run"), ["0 n1:ppn=1", "1 n1:ppn=1", "2 n1:ppn=1"]);
}

#[test]
fn a_job_that_its_mom_confines_is_told_no_numbers() {
    let mut site = Site::new("n1 np=8 gpus=2", "");
    site.server.node = values(&[("total_sockets", "2"), ("gpu_status", "gpu[0]=gpu_id=0")]);
    let job = site.submit(&format!("-v A=1,CUDA_VISIBLE_DEVICES=1 {ONE}"));
    assert_eq!([site.server.get(&job, "exec_gpus"), site.told(&job)], ["n1-gpu/0", "unset"]);
}

#[test]
fn jobs_that_others_started_are_counted() {
    let mut server = Stock::new("n1 np=8");
    let (old, own_choice) =
        (server.qsub("bob", ONE), server.qsub("bob", &format!("-v CUDA_VISIBLE_DEVICES=0 {ONE}")));
    [&old, &own_choice].iter().for_each(|job| server.qrun(job, "n1").unwrap());
    let mut site = Site::attach(server, "NODECFG[n1] GRES=gpu:3", Duty::Attach);
    assert_eq!([site.gpus(&old), site.gpus(&own_choice)], ["n1:1", "n1:0"]);
    let forced = site.submit(&format!("-h {ONE}"));
    site.server.qrun(&forced, "n1").unwrap();
    let new = site.submit(ONE);
    assert_has(&site.why(&new), "in use by jobs 0, 1, 2");
    site.end(&old);
    assert_eq!(site.told(&new), "1");
}

#[test]
fn a_job_from_before_gives_up_the_number_that_the_server_hands_out() {
    let mut server = Stock::new("n1 np=8 gpus=2");
    let old = server.qsub("bob", ONE);
    server.qrun(&old, "n1").unwrap();
    let mut site = Site::attach(server, "", Duty::Attach);
    let (new, third) = (site.submit(ONE), site.submit(ONE));
    assert_eq!([site.gpus(&old), site.gpus(&new), site.gpus(&third)], ["n1:1", "n1:0", ""]);
    assert_eq!(site.view().attachment.findings.len(), 0);
}

#[test]
fn a_task_of_several_cores_that_maui_gave_one_slot_holds_them_all() {
    let mut server = Stock::new("n1 np=4");
    let old = server.qsub("bob", "-l ncpus=4");
    server.qrun(&old, "n1").unwrap();
    let mut site = Site::attach(server, "", Duty::Attach);
    let new = site.submit("");
    assert_eq!(site.states(&[&new]), "Q");
}

#[test]
fn node1_is_not_told_of_the_gpus_of_node10() {
    let mut site = Site::new("node1 np=8 gpus=2\nnode10 np=8 gpus=2", "");
    let first = site.submit_on("node1");
    let both = site.submit(ONE_ON_EACH);
    assert_eq!([site.server.get(&both, "exec_gpus"), site.told(&both)], ["", "1"]);
    assert_eq!(site.gpus(&both), "node10:1+node1:1");
    // The server thinks the second GPU free, and would give it next.
    let third = site.submit_on("node10");
    site.end(&first);
    let fourth = site.submit_on("node10");
    assert_eq!([site.told(&third), site.states(&[&fourth]).as_str()], ["0", "Q"]);
}

#[test]
fn where_one_list_serves_all_hosts_a_job_waits_for_equal_numbers() {
    let nodes = "a np=8 gpus=2\nb np=8 gpus=2";
    let cases = [(nodes, "6.1.3", "R"), (nodes, "2.5.13", "Q"), ("a np=8\nb np=8", "6.1.3", "Q")];
    for (nodes, release, state) in cases {
        let mut server = Stock::new(nodes);
        server.server.insert("pbs_version".into(), release.into());
        let mut site = Site::attach(server, DECLARED, Duty::Attach);
        let jobs = ["a", "b", "b"].map(|node| site.submit_on(node));
        site.end(&jobs[1]);
        let both = site.submit(ONE_ON_EACH);
        assert_eq!(site.states(&[&both]), state, "{nodes} {release}");
        if state == "R" {
            assert_eq!([site.gpus(&both).as_str(), site.told(&both)], ["a:1+b:0", ""]);
        } else {
            site.end(&jobs[0]);
            assert_eq!([site.gpus(&both).as_str(), site.told(&both)], ["a:0+b:0", "0"]);
        }
    }
}

#[test]
fn an_end_just_before_a_start_does_not_change_the_numbers_unseen() {
    let mut site = Site::new("n1 np=8 gpus=2", "");
    let first = site.submit(ONE);
    let second = site.server.qsub("alice", ONE);
    site.survey();
    site.decide();
    site.server.end(&first);
    site.make_calls();
    site.settle();
    assert_eq!([site.server.get(&second, "exec_gpus"), site.told(&second)], ["n1-gpu/0", "0"]);
}

#[test]
fn a_job_that_takes_long_to_end_holds_up_no_start_beside_it() {
    let mut site = Site::new("n1 np=8 gpus=2", "");
    let first = site.submit(ONE);
    site.server.set(&first, &[("job_state", "E")]);
    let second = site.submit(ONE);
    assert_eq!([site.server.get(&second, "exec_gpus"), site.told(&second)], ["n1-gpu/1", "1"]);
}

#[test]
fn a_job_also_holds_the_gpu_that_the_server_gave_unforeseen() {
    let mut site = Site::new("n1 np=8 gpus=3", "");
    let (forced, job) = (site.server.qsub("bob", "-h"), site.server.qsub("alice", ONE));
    site.survey();
    site.decide();
    site.server.qrun(&forced, "n1:gpus=1").unwrap();
    site.make_calls();
    site.end(&forced);
    let next = site.submit(ONE);
    assert_eq!([site.gpus(&job), site.gpus(&next)], ["n1:0,1", "n1:2"]);
}

#[test]
fn a_running_job_that_would_be_refused_still_holds_its_gpu() {
    let mut server = Stock::new("n1 np=8");
    let greedy = server.qsub("bob", "-l nodes=1:ppn=7 -W x=GRES:gpu@1/node");
    server.qrun(&greedy, "n1:ppn=7").unwrap();
    let cfg = format!("{DECLARED}\nGRESCFG[gpu] KEEPCORES=2");
    let mut site = Site::attach(server, &cfg, Duty::Attach);
    assert_eq!(site.gpus(&greedy), "n1:0");
    let next = site.submit(ONE);
    assert_eq!(site.told(&next), "1");
}

#[test]
fn a_waiting_job_gets_another_scope_when_its_node_shrinks() {
    let mut site = Site::new("n1 np=8", "NODECFG[n1] GRES=gpu:4");
    let first = site.submit(ONE);
    let waiting = site.submit(&format!("-l nodes=1:ppn=4 {ONE}"));
    let fewer = crate::batch::testing::declared("n1", DECLARED);
    site.batch
        .reload(crate::batch::Declared { nodes: Vec::new(), ..fewer }, site.server.now)
        .unwrap();
    site.end(&first);
    site.advance(3);
    assert_eq!(site.states(&[&waiting]), "R");
}

#[test]
fn the_server_s_choice_does_not_take_a_type_that_is_reserved() {
    let mut site = Site::with_types("n1 np=8 gpus=3");
    site.submit("-l walltime=600 -W x=GRES:gpu:a100@1");
    site.submit("-l walltime=600 -W x=GRES:gpu:a100@2");
    let long = site.submit(&format!("-l walltime=9000 {ONE}"));
    assert_eq!(site.told(&long), "2");
}

#[test]
fn a_running_job_holds_its_gpus_whatever_else_it_names() {
    let cases = [
        ("-W x=GRES:gpu@2,tape", "n1:0,1"),
        ("-W x=GRES:tape@3,gpu", "n1:0"),
        ("-W x=GRES:gpu:h100@2", "n1:0,1"),
        ("-l gres=gpu:h100", "n1:0"),
        ("-l gres=gpu:1 -W x=GRES:gpu@2", "n1:0,1"),
        ("-l nodes=1:mics=1 -W x=GRES:gpu@2", "n1:0,1"),
        ("-W x=GRES:tape@2", "n1:"),
    ];
    for (options, held) in cases {
        let mut server = Stock::new("n1 np=8");
        let job = server.qsub("bob", options);
        server.qrun(&job, "n1").unwrap();
        let site = Site::attach(server, "NODECFG[n1] GRES=gpu:3", Duty::Attach);
        assert_eq!(site.gpus(&job), held, "{options}");
    }
}

#[test]
fn a_confined_job_waits_until_the_server_would_give_it_its_type() {
    let mut site = Site::with_types("n1 np=8 gpus=3\nn2 np=8 gpus=3");
    site.server.node = values(&[("total_sockets", "2"), ("gpu_status", "gpu[0]=gpu_id=0")]);
    let typed = site.submit("-W x=GRES:gpu:v100@1");
    assert_has(&site.why(&typed), "pbs_server would give it a free GPU of another type");
    site.submit("-l nodes=n2 -W x=GRES:gpu:a100@2");
    assert_eq!([site.server.get(&typed, "exec_gpus"), site.told(&typed)], ["n2-gpu/2", "unset"]);
}

#[test]
fn a_neighbour_with_lanai_s_numbers_leaves_no_job_with_unequal_ones() {
    let mut server = Stock::new("a np=8 gpus=2\nb np=8 gpus=2");
    let neighbour = server.qsub("bob", &format!("-v CUDA_VISIBLE_DEVICES=0 {ONE}"));
    server.qrun(&neighbour, "a").unwrap();
    let mut site = Site::attach(server, "", Duty::Attach);
    let on_b = ["b", "b"].map(|node| site.submit_on(node));
    site.end(&on_b[0]);
    let both = site.submit(ONE_ON_EACH);
    assert_eq!(site.states(&[&both]), "Q");
    site.end(&on_b[1]);
    assert_eq!([site.gpus(&both).as_str(), site.told(&both)], ["a:1+b:1", "1"]);
}
