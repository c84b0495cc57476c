//! What a job's credentials give it.

use itertools::Itertools;

use crate::batch::maui::Instruction;
use crate::batch::maui::setqos::SetQos;
use crate::batch::testing::{Bench, caller, declared};
use crate::batch::{Stored, Submitter};
use crate::model::{JobFlag, JobId, Seconds};
use crate::policy::Terms;
use crate::wire::Attribute;

const NODES: &str = "n1 np=4 big\nn2 np=4";

/// The refusal, if any.
fn setqos(bench: &mut Bench, user: &str, qos: &str, id: JobId) -> Option<String> {
    let instruction = SetQos { qos: qos.into(), jobs: id.to_string() };
    let mut verdicts = instruction.carry_out(&mut bench.batch, &caller(user), bench.now).unwrap();
    bench.settle();
    verdicts.remove(0).error
}

fn restarted(bench: &Bench, maui_cfg: &str) -> Bench {
    let stored = Stored { cluster: bench.view().cluster.clone(), applied: Some(<_>::default()) };
    let mut bench = Bench::resume(stored, declared(NODES, maui_cfg), bench.now);
    bench.report_all();
    bench
}

/// Those of a job of alice's with the account `lab`.
fn terms(maui_cfg: &str) -> Terms {
    let policy = declared(NODES, maui_cfg).policy.credentials;
    let mut bench = Bench::new(NODES, "");
    let id = bench.submit("-A lab");
    let job = bench.job(id);
    policy.terms(&policy.complete(job.credentials.clone(), None), &job.request.options)
}

#[test]
fn a_job_gets_the_first_default_qos_that_is_open_to_it() {
    for (config, expected) in [
        ("", "DEFAULT"),
        ("SYSCFG QDEF=s", "s"),
        ("CLASSCFG[batch] QDEF=c\nGROUPCFG[DEFAULT] QDEF=g", "g"),
        ("USERCFG[alice] QDEF=u\nCLASSCFG[batch] QLIST=b:c& QDEF=c", "c"),
        ("USERCFG[DEFAULT] QDEF=d\nUSERCFG[alice] QLIST=u", "DEFAULT"),
        ("USERCFG[alice] QLIST=only^", "only"),
        ("USERCFG[alice] ADEF=lab\nACCOUNTCFG[lab] QDEF=a", "a"),
    ] {
        let mut bench = Bench::new(NODES, config);
        let id = bench.submit("");
        assert_eq!(bench.job(id).credentials.qos.as_str(), expected, "{config}");
        assert!(bench.allocation(id).is_some(), "{config}");
    }
}

#[test]
fn a_closed_qos_blocks_the_job_until_setqos() {
    let mut bench = Bench::new(NODES, "QOSCFG[high] PRIORITY=9\nUSERCFG[alice] QLIST=low");
    let id = bench.submit("-W x=QOS:high");
    let reason = "it may not use QOS high, only DEFAULT, low (maui.cfg:2); setqos can change that";
    assert_eq!(bench.why(id), reason);
    assert!(setqos(&mut bench, "root", "high", id).unwrap().contains("(QOSList: DEFAULT:low)"));
    assert!(setqos(&mut bench, "bob", "low", id).unwrap().contains("not authorized"));
    assert_eq!(setqos(&mut bench, "alice", "low", id), None);
    assert!(bench.allocation(id).is_some());
}

#[test]
fn a_new_configuration_opens_a_qos_and_changes_the_default() {
    let mut bench = Bench::new(NODES, "QOSCFG[high] PRIORITY=9\nUSERCFG[alice] QDEF=old");
    let (asking, plain) = (bench.submit("-W x=QOS:high"), bench.submit("-h"));
    let bench = restarted(&bench, "USERCFG[alice] QLIST=high QDEF=new");
    assert!(bench.allocation(asking).is_some());
    assert_eq!(bench.job(plain).credentials.qos.as_str(), "new");
}

#[test]
fn an_unknown_qos_is_skipped_with_a_note() {
    let mut bench = Bench::new(NODES, "");
    let id = bench.submit("-W x=QOS:nosuch");
    assert!(bench.allocation(id).is_some());
    assert_eq!(bench.job(id).description.ignored, ["unknown QOS nosuch"]);
}

#[test]
fn the_default_walltime_comes_from_the_qos_the_class_or_the_system() {
    let config = "SYSTEMMAXJOBWALLTIME 900\nCLASSCFG[batch] DEFAULT.WCLIMIT=600 QLIST=short\n\
                  QOSCFG[short] DEFAULT.WCLIMIT=300";
    let walltime = |config, options| {
        let mut bench = Bench::new(NODES, config);
        let id = bench.submit(options);
        bench.job(id).request.walltime
    };
    let times = ["-l walltime=60", "-l qos=short", ""].map(|options| walltime(config, options));
    assert_eq!(times, [60, 300, 600].map(Seconds));
    assert_eq!(walltime("SYSTEMMAXJOBWALLTIME 900", ""), Seconds(900));
}

#[test]
fn a_class_adds_its_features() {
    let mut bench = Bench::new(NODES, "CLASSCFG[batch] DEFAULT.FEATURES=big");
    let jobs = [(); 2].map(|()| bench.submit("-l nodes=1:ppn=4"));
    assert_eq!(jobs.map(|id| bench.holding(id)), ["n1:4", "waits"]);
}

#[test]
fn policy_may_count_a_job_for_another_group_than_it_runs_in() {
    let groups = |config: &str, attributes: &[Attribute]| {
        let mut bench = Bench::new(NODES, &format!("GROUPCFG[lab] FSTARGET=5\n{config}"));
        let other_groups = vec!["staff".into(), "lab".into()];
        let submitter = Submitter {
            caller: caller("alice"),
            is_root: false,
            group: "own".into(),
            other_groups,
        };
        let job = bench.batch.admit(&submitter, "", attributes, bench.now).unwrap().job;
        format!("{} in {}", job.credentials.group, job.effective_group())
    };
    let staff = [Attribute::new("group_list", "staff")];
    assert_eq!(groups("", &[]), "own in own");
    assert_eq!(groups("FSSECONDARYGROUPS TRUE", &[]), "lab in own");
    assert_eq!(groups("FSSECONDARYGROUPS TRUE", &staff), "staff in staff");
    assert_eq!(groups("IGNPBSGROUPLIST TRUE", &staff), "own in staff");
}

#[test]
fn partition_lists_unite_unless_they_are_marked() {
    for (config, expected) in [
        ("USERCFG[alice] PLIST=a", "all"),
        ("SYSCFG PLIST=a", "DEFAULT a"),
        ("SYSCFG PLIST=\nGROUPCFG[DEFAULT] PLIST=a\nACCOUNTCFG[lab] PDEF=b", "a b"),
        ("USERCFG[alice] PLIST=a:b&\nCLASSCFG[batch] PLIST=b,c&\nGROUPCFG[alice] PLIST=d", "b"),
        ("USERCFG[alice] PLIST=a&\nCLASSCFG[batch] PLIST=c^", "c"),
    ] {
        let partitions = terms(config).partitions.map_or("all".into(), |it| it.iter().join(" "));
        assert_eq!(partitions, expected, "{config}");
    }
    let config = "USERCFG[alice] PDEF=a\nCLASSCFG[batch] PDEF=b&";
    assert_eq!(terms(config).default_partition, Some("b".into()));
}

#[test]
fn flags_add_up_over_credentials_and_carry_a_reservation() {
    let terms = terms(
        "USERCFG[alice] JOBFLAGS=NOQUEUE QDEF=x\nQOSCFG[DEFAULT] QFLAGS=PREEMPTEE\n\
         QOSCFG[x] QFLAGS=DEDICATED\nQOSCFG[x] QFLAGS=USERESERVED:night:NOBF",
    );
    assert_eq!(terms.flags, JobFlag::NoQueue | JobFlag::AdvRes | JobFlag::NoBf);
    assert_eq!(terms.reservation, Some("night".into()));
}
