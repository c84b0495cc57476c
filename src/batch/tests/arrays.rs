//! Job arrays.

use itertools::Itertools;

use crate::batch::maui::mjobctl::{Action, ControlJobs, Selection};
use crate::batch::maui::{Instruction, jobs_matching};
use crate::batch::members::Members;
use crate::batch::testing::{Bench, caller, declared};
use crate::batch::{Alteration, Arrays, Shown, Submitter, attributes_for_mom, status};
use crate::model::{ExitStatus, JobAttribute, JobId};
use crate::wire::{Attribute, Code, Rejection};

const ALL: Arrays = Arrays::Listed { most: 1000 };

impl Bench {
    /// Each entry of qstat as `ID STATE`.
    fn listed(&self, name: &str, arrays: Arrays) -> Vec<String> {
        let shown = Shown::new(self.view(), name, arrays);
        let jobs = status::jobs_named(&shown.view, &caller("alice"), name).unwrap_or_default();
        let entries = shown.entries(jobs);
        let count = entries.len();
        let lines =
            entries.map(|it| format!("{} {}", it.id, status::state_letter(&it))).collect_vec();
        assert_eq!(lines.len(), count);
        lines
    }

    fn letters(&self, array: JobId) -> String {
        self.listed(&array.to_string(), ALL).iter().filter_map(|line| line.chars().last()).collect()
    }

    fn range(&self, array: JobId, range: &str) -> Members {
        let range = format!("array_range={range}");
        let members = self.batch.members_named(&caller("alice"), &array.to_string(), Some(&range));
        members.unwrap().unwrap()
    }

    fn alter_range(
        &mut self,
        array: JobId,
        range: &str,
        changes: &[Attribute],
    ) -> Result<(), Rejection> {
        let (caller, group) = (caller("alice"), "alice".into());
        let owner = &Submitter { caller, is_root: false, group, other_groups: vec![] };
        let alteration = Alteration { changes, owner, variables: "".into() };
        let result = self.batch.alter_members(
            &owner.caller,
            &self.range(array, range),
            &alteration,
            self.now,
        );
        self.settle();
        result
    }
}

#[test]
fn a_member_has_its_index_in_its_name_its_files_and_its_environment() {
    let mut bench = Bench::new("n1 np=4", "");
    let array =
        bench.submit("-t 7 -N run -v PBS_ARRAYID=1,PBS_O_WORKDIR=/w -W Error_Path=/dev/null");
    let job = bench.job(array.member(7));
    let texts = [JobAttribute::Name, JobAttribute::OutputPath, JobAttribute::ErrorPath];
    let texts = texts.map(|name| job.description.get(name).unwrap());
    assert_eq!(texts, ["run-7", "head:/w/run.o0-7", "head:/dev/null"]);
    let sent =
        attributes_for_mom(bench.view(), "head", job, job.running().unwrap(), b"PBS_ARRAYID=1,A=2");
    assert_eq!(Attribute::find(&sent, "Variable_List").unwrap().value, "PBS_ARRAYID=7,A=2");
    assert_eq!((array.to_string(), bench.submit("")), ("0[]".into(), JobId(1)));
}

#[test]
fn the_slot_limit_goes_to_the_lowest_members_that_nothing_else_holds() {
    let mut bench = Bench::new("n1 np=8", "");
    let array = bench.submit("-t 0-3,7,9%2");
    assert_eq!(bench.letters(array), "RRHHHH");
    assert_eq!(
        bench.why(array.member(3)),
        "array 0[] runs at most 2 at once (qalter -t %N changes that)"
    );
    bench.batch.hold(&caller("alice"), "0[2]", &[], bench.now).unwrap();
    bench.finish(array.member(0));
    assert_eq!(bench.letters(array), "CRHRHH");
    bench.batch.release(&caller("alice"), "0[2]", &[], bench.now).unwrap();
    bench.settle();
    assert_eq!(bench.letters(array), "CRHRHH");
    bench.alter_range(array, "%4", &[]).unwrap();
    assert_eq!(bench.letters(array), "CRRRRH");
    bench.alter_range(array, "%1", &[]).unwrap();
    bench.finish(array.member(1));
    assert_eq!(bench.letters(array), "CCRRRH");
}

#[test]
fn a_million_members_are_few_jobs_and_fill_the_cluster() {
    let mut bench = Bench::new("n1 np=150", "");
    let array = bench.submit("-t 1-1000000");
    let count = bench.view().cluster.member_count(array);
    assert_eq!((count.running, count.waiting), (150, 999_850));
    assert_eq!(bench.view().cluster.jobs.len(), 300);
    let server = status::server(bench.view(), &[], "");
    let counts = Attribute::find(&server.attributes, "state_count").unwrap().text();
    assert!(counts.contains("Queued:999850 "), "{counts}");
    assert_eq!(bench.listed("", Arrays::Summarized), ["0[] R"]);
    assert_eq!(bench.listed("0[1000000]", Arrays::Summarized), ["0[1000000] Q"]);
    assert_eq!(bench.listed("0[1000001]", ALL), [""; 0]);
    assert_eq!(bench.listed("0[]", ALL)[..2], ["0[] R", "0[1] R"]);
}

#[test]
fn every_member_runs_once_across_restarts_and_the_array_then_goes() {
    let mut bench = Bench::new("n1 np=40", "");
    let (array, mut ran) = (bench.submit("-t 1-250"), Vec::new());
    while bench.listed("", Arrays::Summarized) == ["0[] R"] {
        for id in bench.view().cluster.running().map(|(job, _)| job.id).collect_vec() {
            ran.extend(id.index());
            bench.end(id, ExitStatus(ran.len() as i64 % 2));
        }
        bench = bench.restart(declared("n1 np=40", ""));
    }
    assert_eq!(ran, (1..=250).collect_vec());
    assert_eq!(bench.listed("0[]", Arrays::Summarized), ["0[] C"]);
    bench.advance(301);
    bench.advance(10);
    assert!(bench.view().cluster.arrays.is_empty() && bench.view().cluster.jobs.is_empty());
    let count = bench.view().cluster.member_count(array);
    assert_eq!((count.succeeded, count.failed), (125, 125));
}

#[test]
fn ranges_reach_dormant_members() {
    let (mut bench, alice) = (Bench::new("n1 np=1", ""), caller("alice"));
    let array = bench.submit("-t 1-300");
    bench.batch.hold_members(&alice, &bench.range(array, "2-297"), &[], bench.now).unwrap();
    bench.batch.delete(&alice, "0[]", Some("array_range=2,298,500"), bench.now).unwrap();
    bench.finish(array.member(1));
    assert_eq!(bench.letters(array), format!("CC{}RQ", "H".repeat(295)));
    bench.batch.release_members(&alice, &bench.range(array, "1-250"), &[], bench.now).unwrap();
    bench.settle();
    assert_eq!(bench.letters(array), format!("CC{}{}RQ", "Q".repeat(248), "H".repeat(47)));
    bench.batch.release_members(&alice, &Members::all(array), &[], bench.now).unwrap();
    assert_eq!(bench.view().cluster.arrays[&array].dormant.len(), 1);

    let changes =
        [Attribute::new("Job_Name", "new"), Attribute::resource("Resource_List", "walltime", 60)];
    bench.alter_range(array, "3,200", &changes).unwrap();
    let too_wide = [Attribute::resource("Resource_List", "nodes", "1:ppn=2")];
    assert_eq!(
        bench.alter_range(array, "3-200", &too_wide).unwrap_err().code,
        Code::EXCEEDS_LIMITS
    );
    let shown = [3, 4, 200, 201].map(|index| {
        let view = bench.view().revealing(&format!("0[{index}]"));
        let job = &view.cluster.jobs[&array.member(index)];
        format!(
            "{} {}",
            job.description.get(JobAttribute::Name).unwrap(),
            job.request.walltime.0 == 60
        )
    });
    assert_eq!(shown, ["new-3 true", "STDIN-4 false", "new-200 true", "STDIN-201 false"]);
}

#[test]
fn each_way_of_deleting_ends_all_members() {
    type Delete = fn(&mut Bench);
    let cancel: Delete = |bench| {
        let cancel =
            ControlJobs { jobs: Selection::Expression("0[]".into()), action: Action::Cancel };
        cancel.carry_out(&mut bench.batch, &caller("alice"), bench.now).unwrap();
    };
    let by_id: Delete = |it| it.batch.delete(&caller("alice"), "0[].head", None, it.now).unwrap();
    let all: Delete = |it| it.batch.delete(&caller("alice"), "all", None, it.now).unwrap();
    for delete in [cancel, by_id, all] {
        let mut bench = Bench::new("n1 np=2", "");
        let array = bench.submit("-t 1-5000");
        assert_eq!(bench.qdel("bob", array).unwrap_err().code, Code::NOT_PERMITTED);
        delete(&mut bench);
        bench.bury();
        let count = bench.view().cluster.member_count(array);
        assert_eq!((count.failed, count.unstarted), (2, 4998));
        assert_eq!(bench.listed("", Arrays::Summarized), ["0[] C"]);
    }
}

#[test]
fn a_member_that_is_gone_is_not_taken_for_an_expression() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.qmgr("set server next_job_number = 1").unwrap();
    bench.submit("-t 1");
    bench.qmgr("set server next_job_number = 13").unwrap();
    bench.submit("");
    assert_eq!(jobs_matching(bench.view(), "1[3]").unwrap_err().code, Code::UNKNOWN_JOB);
}

#[test]
fn the_server_bounds_size_and_slots() {
    let mut bench = Bench::new("n1 np=8", "");
    assert_eq!(
        bench.refusal("-t 0-2000000000"),
        "Requested array size too large, limit is 4000000"
    );
    assert_eq!(bench.refusal("-t 5-2"), "-t 5-2: 5-2 falls; write 2-5");
    assert_eq!(bench.refusal("-t %2"), "-t %2: name the indexes, as in 1-10%2");
    bench.qmgr("set server max_slot_limit = 3, max_job_array_size = 6").unwrap();
    assert_eq!(bench.refusal("-t 1-5%4"), "Requested slot limit invalid, limit is 3");
    assert_eq!(bench.refusal("-t 1-7"), "Requested array size too large, limit is 6");
    let array = bench.submit("-t 100-104");
    assert_eq!(bench.letters(array), "RRRHH");
    assert_eq!(bench.alter_range(array, "%4", &[]).unwrap_err().code, Code::BAD_ARRAY);
}
