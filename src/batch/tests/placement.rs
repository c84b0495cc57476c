//! Which nodes a job gets: allocation policies, partitions, node sets and the job's own options.

use crate::batch::testing::Bench;
use crate::model::ExitStatus;

const FOUR: &str = "n1 np=4 a\nn2 np=4 b\nn3 np=4 a\nn4 np=4 b\n";

/// Where each of these jobs runs, when they come in this order.
fn places<const N: usize>(nodes: &str, maui_cfg: &str, jobs: [&str; N]) -> [String; N] {
    let mut bench = Bench::new(nodes, maui_cfg);
    jobs.map(|options| {
        let job = bench.submit(options);
        bench.holding(job)
    })
}

fn refusal(nodes: &str, maui_cfg: &str, options: &str) -> String {
    Bench::new(nodes, maui_cfg).qsub("alice", options).unwrap_err().text
}

#[test]
fn each_allocation_policy_has_its_own_first_node() {
    let nodes = "NODECFG[n1] PROCSPEED=2000 FRAME=10 SLOT=1\nNODECFG[n2] PROCSPEED=1000 FRAME=9 SLOT=2\n\
        NODECFG[n3] PROCSPEED=3000 FRAME=9 SLOT=1\nNODECFG[n4] PROCSPEED=2000\nNODECFG[n2] PRIORITY=5";
    let firsts = [
        ("LASTAVAILABLE", "n4:1"),
        ("FIRSTAVAILABLE", "n1:1"),
        ("MINRESOURCE", "n4:1"),
        ("PRIORITY", "n2:1"),
        ("FASTEST", "n3:1"),
        ("MAXBALANCE", "n2:1"),
        ("CONTIGUOUS", "n3:1"),
    ];
    for (policy, first) in firsts {
        let config = format!("{nodes}\nNODEALLOCATIONPOLICY {policy}");
        assert_eq!(places(FOUR, &config, [""]), [first], "{policy}");
        assert_eq!(
            places(FOUR, nodes, [&format!("-l nallocpolicy={policy}")]),
            [first],
            "{policy}"
        );
    }
}

#[test]
fn a_formula_sees_the_jobs_that_have_just_started() {
    let config = "NODEALLOCATIONPOLICY PRIORITY\nNODECFG[DEFAULT] PRIORITYF='-10 * JOBCOUNT'\n\
        NODECFG[n3] PRIOWEIGHT=1 PRIORITY=-5";
    assert_eq!(places(FOUR, config, [""; 5]), ["n1:1", "n2:1", "n4:1", "n3:1", "n3:1"]);
}

#[test]
fn a_preferred_feature_counts_without_a_formula() {
    let jobs = ["-W x=PREF(FEATURE:b)", "-l pref=b", ""];
    assert_eq!(places(FOUR, "NODEALLOCATIONPOLICY PRIORITY", jobs), ["n2:1", "n2:1", "n1:1"]);
}

#[test]
fn gpus_break_only_the_ties_of_the_policy() {
    let nodes = "g1 np=4 gpus=2\nn1 np=4\ng2 np=4 gpus=2";
    assert_eq!(places(nodes, "", [""]), ["n1:1"]);
    assert_eq!(places(nodes, "NODEALLOCATIONPOLICY PRIORITY", [""]), ["n1:1"]);
    assert_eq!(places(nodes, "NODEALLOCATIONPOLICY FIRSTAVAILABLE", [""]), ["g1:1"]);
}

#[test]
fn affinity_goes_before_first_available() {
    let config = "NODEALLOCATIONPOLICY FIRSTAVAILABLE\n\
        SRCFG[own] PERIOD=INFINITY HOSTLIST=n3 USERLIST=alice";
    assert_eq!(places(FOUR, config, [""]), ["n3:1"]);
}

#[test]
fn last_available_fills_the_gap_before_a_reservation() {
    let config = "SRCFG[late] STARTTIME=15:00:00 ENDTIME=16:00:00 HOSTLIST=n2 USERLIST=bob";
    let jobs = ["-l walltime=1:00:00", "-l walltime=4:00:00"];
    assert_eq!(places(FOUR, config, jobs), ["n2:1", "n4:1"]);
}

const HALVES: &str = "NODECFG[n[1-2]] PARTITION=old\nNODECFG[n[3-4]] PARTITION=new\n";

#[test]
fn a_job_stays_inside_one_partition_unless_it_may_span() {
    let jobs = ["-l nodes=n1", "-l nodes=n3", "-l nodes=2:ppn=4,flags=span"];
    assert_eq!(places(FOUR, HALVES, jobs)[2], "n2:4 + n4:4");

    let mut bench = Bench::new(FOUR, HALVES);
    let [first, _, wide] =
        ["-l nodes=n1", "-l nodes=n3", "-l nodes=2:ppn=4"].map(|it| bench.submit(it));
    assert!(bench.why(wide).contains("finds 1 in partition old"), "{}", bench.why(wide));
    bench.end(first, ExitStatus(0));
    assert_eq!(bench.holding(wide), "n1:4 + n2:4");
}

#[test]
fn admission_agrees_with_placement_on_groups() {
    let text = refusal(FOUR, HALVES, "-l nodes=3:ppn=4");
    assert!(text.contains("has 2 in partition old, and a job stays in one"), "{text}");
    let text = refusal(FOUR, HALVES, "-l partition=older");
    assert!(text.contains("the known partitions are old, new"), "{text}");
    let text = refusal(FOUR, "ENABLEMULTINODEJOBS FALSE", "-l procs=5");
    assert!(text.contains("ENABLEMULTINODEJOBS at maui.cfg:1"), "{text}");

    let spanning = format!("{HALVES}USERCFG[alice] JOBFLAGS=SPAN");
    assert_eq!(places(FOUR, &spanning, ["-l nodes=3:ppn=4"]), ["n2:4 + n3:4 + n4:4"]);
}

#[test]
fn the_default_partition_comes_first_and_each_has_its_own_policy() {
    let config =
        format!("{HALVES}USERCFG[alice] PDEF=new\nNODEALLOCATIONPOLICY[new] FIRSTAVAILABLE");
    let places =
        places(FOUR, &config, ["-l nodes=1:ppn=4", "-W x=PARTITION:old", "", "-l nodes=1:ppn=4"]);
    assert_eq!(places, ["n3:4", "n2:1", "n4:1", "n1:4"]);
}

#[test]
fn a_job_that_only_lacks_access_is_taken_and_told() {
    let mut bench = Bench::new(FOUR, &format!("{HALVES}SYSCFG PLIST=old"));
    for options in ["-l partition=new", "-l nodes=n4"] {
        let job = bench.submit(options);
        assert!(bench.why(job).ends_with("credentials opens old"), "{}", bench.why(job));
    }
}

#[test]
fn a_reservation_goes_to_the_partition_that_is_free_first() {
    let mut bench = Bench::new(FOUR, HALVES);
    bench.submit("-l nodes=n1,walltime=9:00:00");
    bench.submit("-l nodes=n3,walltime=1:00:00");
    bench.submit("-l nodes=2:ppn=4,walltime=9:00:00");
    let long = bench.submit("-l nodes=n4,walltime=2:00:00");
    let elsewhere = bench.submit("-l nodes=n2,walltime=20:00:00");
    assert_eq!([bench.holding(long), bench.holding(elsewhere)], ["waits", "n2:1"]);
}

#[test]
fn properties_and_nodecfg_give_partitions_speeds_and_features() {
    let nodes = "n1 np=4 par_x mhz900\nn2 np=4 par_y mhz3000\nn3 np=4 par_y mhzfast";
    let config = "FEATUREPARTITIONHEADER par_\nFEATUREPROCSPEEDHEADER mhz$\n\
        NODEALLOCATIONPOLICY FASTEST\nNODECFG[n3] FEATURES=ib,ssd";
    let jobs = ["-l partition=x", "-l partition=y", "-l nodes=1:ssd"];
    assert_eq!(places(nodes, config, jobs), ["n1:1", "n2:1", "n3:1"]);
}

const SETS: &str = "NODESETPOLICY ONEOF\nNODESETATTRIBUTE FEATURE\nNODESETLIST a b\n";

#[test]
fn a_set_is_preferred_without_a_delay_and_awaited_with_one() {
    let jobs = ["-l nodes=n1", "-l nodes=n4", "-l nodes=2:ppn=4"];
    assert_eq!(places(FOUR, SETS, jobs)[2], "n2:4 + n3:4");
    let binding = format!("{SETS}NODESETDELAY 1");
    assert_eq!(places(FOUR, &binding, jobs)[2], "waits");
    assert!(refusal(FOUR, &binding, "-l nodes=3:ppn=4").contains("NODESETDELAY at maui.cfg:4"));
}

#[test]
fn the_priority_type_chooses_among_sets_that_fit() {
    let jobs = ["-l nodes=n3", "-l nodes=2:ppn=2"];
    let (a, b) = ("n1:2 + n3:2", "n2:2 + n4:2");
    for (kind, set) in [("MINLOSS", b), ("BESTRESOURCE", a), ("BESTFIT", a), ("WORSTFIT", b)] {
        assert_eq!(
            places(FOUR, &format!("{SETS}NODESETPRIORITYTYPE {kind}"), jobs)[1],
            set,
            "{kind}"
        );
    }
}

#[test]
fn speeds_within_the_tolerance_form_a_set() {
    let config = "NODESETPOLICY ONEOF\nNODESETATTRIBUTE PROCSPEED\nNODESETDELAY 1\n\
        NODECFG[n1] PROCSPEED=1000\nNODECFG[n2] PROCSPEED=1050\nNODECFG[n3] PROCSPEED=2000\n\
        NODECFG[n4] PROCSPEED=3000\n";
    assert!(refusal(FOUR, config, "-l nodes=2:ppn=4").contains("node set"));
    let tolerant = format!("{config}NODESETTOLERANCE 0.1");
    assert_eq!(places(FOUR, &tolerant, ["-l nodes=2:ppn=4"]), ["n1:4 + n2:4"]);
}

#[test]
fn a_job_may_bring_its_own_sets() {
    let jobs =
        ["-l nodes=2:ppn=2 -W x=NODESET:ONEOF:FEATURE:a", "-l procs=4,nodeset=anyof:feature:a"];
    assert_eq!(places(FOUR, "", jobs), ["n1:2 + n3:2", "n1:2 + n3:2"]);
    assert!(refusal(FOUR, "", "-W x=NODESET:ONEOF:COLOUR").contains("not one of FEATURE"));
}

#[test]
fn a_host_list_names_each_task_or_else_the_hosts_to_choose_from() {
    let jobs = [
        "-l procs=3 -W x=HOSTLIST:n1,n2,n1",
        "-l nodes=1:ppn=4,hostlist=n2,n3",
        "-W x=HOSTLIST:n2,n4",
    ];
    assert_eq!(places(FOUR, "", jobs), ["n1:2 + n2:1", "n3:4", "n2:1"]);
    assert!(refusal(FOUR, "", "-l procs=5,hostlist=n1").contains("hostlist=n1"));
    assert!(refusal(FOUR, "", "-W x=HOSTLIST:n9").contains("n9, which does not exist"));
}

#[test]
fn a_qos_may_drop_host_lists() {
    let config = "QOSCFG[any] QFLAGS=IGNHOSTLIST\nUSERCFG[alice] QDEF=any";
    assert_eq!(places(FOUR, config, ["-l nodes=n1", "-W x=HOSTLIST:n1,n2"]), ["n4:1", "n4:1"]);
}

#[test]
fn the_first_host_may_have_needs_of_its_own() {
    let mut bench = Bench::new(FOUR, "");
    bench.report("n2", &["lanai=1", "physmem=256gb"]);
    bench.settle();
    for (option, first) in [("MFEATURE:a", "n3"), ("MMEM:>=100000", "n2")] {
        let job = bench.submit(&format!("-l nodes=2:ppn=2 -W x={option}"));
        assert_eq!(bench.allocation(job).unwrap().first_host().unwrap().as_str(), first);
        assert_eq!(bench.holding(job), format!("{first}:2 + n4:2"));
    }
}

#[test]
fn tasks_per_node_and_memory_per_task_have_extension_keys() {
    let jobs = ["-l procs=4 -W x=TPN:2", "-l procs=2 -W x=DMEM:40000"];
    assert_eq!(places(FOUR, "", jobs), ["n3:2 + n4:2", "n3:1 + n4:1"]);
}

#[test]
fn several_parts_are_blocked_only_where_the_site_says_so() {
    let job = "-l nodes=1:a+1:b";
    assert_eq!(places(FOUR, "", [job]), ["n3:1 + n4:1"]);
    let mut bench = Bench::new(FOUR, "ENABLEMULTIREQJOBS FALSE");
    let (blocked, hosts) = (bench.submit(job), bench.submit("-l nodes=n1+n2"));
    assert!(bench.why(blocked).contains("ENABLEMULTIREQJOBS at maui.cfg:1"));
    assert_eq!(bench.holding(hosts), "n1:1 + n2:1");
}
