//! Standing and administrative reservations. The bench starts on a Monday at noon.

use itertools::Itertools;

use crate::batch::Stored;
use crate::batch::maui::releaseres::ReleaseReservation;
use crate::batch::maui::setres::SetReservation;
use crate::batch::maui::showbf::FindWindows;
use crate::batch::maui::{Asked, Instruction, Question};
use crate::batch::testing::{Bench, caller, declared};
use crate::model::{CredentialKind, ExitStatus, JobId};
use crate::sched::{Pass, Seeker, lay_reservations};

const NODES: &str = "n1 np=4 a\nn2 np=4 a\nn3 np=4 gpus=2 b";
const HOUR: u64 = 3600;

/// The new reservation's name, or the refusal.
pub fn setres_as(bench: &mut Bench, user: &str, line: &str) -> Result<String, String> {
    let (options, expression) = line.rsplit_once(' ').unwrap_or(("", line));
    let mut wish = SetReservation { expression: expression.into(), ..SetReservation::default() };
    for (option, value) in options.split_whitespace().tuples() {
        let text = Some(value.to_owned());
        match option {
            "-n" => wish.name = text,
            "-s" => wish.start = text,
            "-e" => wish.end = text,
            "-d" => wish.duration = text,
            "-r" => wish.resources = text,
            "-f" => wish.features = text,
            "-p" => wish.partition = text,
            "-x" => wish.flags = text,
            "-N" => wish.node_set = text,
            "-t" => wish.most_tasks = value.parse().ok(),
            "-u" => wish.access_lists.push((CredentialKind::User, value.into())),
            other => panic!("the bench has no {other}"),
        }
    }
    let created = Box::new(wish).carry_out(&mut bench.batch, &caller(user), bench.now);
    bench.settle();
    created.map(|it| it.name.to_string()).map_err(|refusal| refusal.detail().into())
}

#[track_caller]
pub fn setres(bench: &mut Bench, line: &str) -> String {
    setres_as(bench, "root", line).unwrap()
}

fn release(bench: &mut Bench, user: &str, name: &str) -> Result<(), String> {
    let order = ReleaseReservation { name: name.into() };
    let released = order.carry_out(&mut bench.batch, &caller(user), bench.now);
    bench.settle();
    released.map(drop).map_err(|refusal| refusal.detail().into())
}

/// `a.0.0 n1:2 n2:2, b.0 n3:1`: each reservation with its tasks.
pub fn layout(bench: &Bench) -> String {
    let name = |host| &bench.view().inventory.host(host).name;
    let all = lay_reservations(bench.view(), bench.now).into_iter().map(|it| {
        let shares = it.shares.iter().map(|share| format!("{}:{}", name(share.host), share.tasks));
        format!("{} {}", it.name, shares.sorted().join(" "))
    });
    all.format(", ").to_string()
}

/// Standing reservations without an end, each line `name attributes`.
fn standing(lines: &[&str]) -> Bench {
    let line = |it: &&str| format!("SRCFG[{}", it.replacen(' ', "] PERIOD=INFINITY ", 1));
    Bench::new(NODES, &lines.iter().map(line).join("\n"))
}

fn runs(bench: &Bench, job: JobId) -> bool {
    bench.allocation(job).is_some()
}

#[track_caller]
pub fn assert_waits(bench: &Bench, job: JobId, words: &str) {
    assert!(bench.why(job).contains(words), "{}", bench.why(job));
}

#[test]
fn taskcount_holds_on_each_listed_host_and_else_in_all() {
    let lies = |attributes| layout(&standing(&[&format!("r RESOURCES=PROCS:1 {attributes}")]));
    assert_eq!(lies("TASKCOUNT=3 HOSTLIST=n1,n2"), "r.0.0 n1:3 n2:3");
    assert_eq!(lies("TASKCOUNT=6"), "r.0.0 n2:2 n3:4");
    assert_eq!(lies("TASKCOUNT=6 TPN=3"), "r.0.0 n2:3 n3:3");
    assert_eq!(lies("TASKCOUNT=99 NODEFEATURES=a"), "r.0.0 n1:4 n2:4");
}

#[test]
fn a_standing_reservation_stays_within_one_partition() {
    let lies = |attributes| {
        let config =
            format!("NODECFG[n1] PARTITION=east\nSRCFG[r] DEPTH=1 HOSTLIST=n {attributes}");
        let mut bench = Bench::new(NODES, &config);
        setres(&mut bench, "-n m -p east ALL");
        layout(&bench)
    };
    assert_eq!(lies(""), "r.0.0 n2:1 n3:1, m.0 n1:1");
    assert_eq!(lies("PARTITION=east"), "r.0.0 n1:1, m.0 n1:1");
    assert_eq!(lies("PARTITION=ALL"), "r.0.0 n1:1 n2:1 n3:1, m.0 n1:1");
}

#[test]
fn a_dedicated_reservation_takes_what_others_leave_unless_it_is_forced() {
    let lies = |flags| {
        let second = format!("b TASKCOUNT=4 RESOURCES=PROCS:1 HOSTLIST=n1 {flags}");
        layout(&standing(&["a TASKCOUNT=3 RESOURCES=PROCS:1 HOSTLIST=n1", &second]))
    };
    assert_eq!(lies("ACCESS=SHARED"), "a.0.0 n1:3, b.0.0 n1:4");
    assert_eq!(lies("ACCESS=DEDICATED"), "a.0.0 n1:3, b.0.0 n1:1");
    assert_eq!(lies("ACCESS=DEDICATED FLAGS=FORCE"), "a.0.0 n1:3, b.0.0 n1:4");
}

#[test]
fn priority_displaces_only_a_preemptee_that_is_in_the_way() {
    let high = "high TASKCOUNT=1 NODEFEATURES=a ACCESS=DEDICATED PRIORITY=5";
    let lies = |low| layout(&standing(&[low, high]));
    assert_eq!(lies("low HOSTLIST=n1,n2 FLAGS=PREEMPTEE"), "high.0.0 n2:1");
    assert_eq!(lies("low HOSTLIST=n2 FLAGS=PREEMPTEE"), "low.0.0 n2:1, high.0.0 n1:1");
    assert_eq!(lies("low HOSTLIST=n1,n2"), "low.0.0 n1:1 n2:1");
    assert_eq!(lies("low HOSTLIST=n1,n2 FLAGS=PREEMPTEE PRIORITY=5"), "low.0.0 n1:1 n2:1");
}

#[test]
fn a_standing_reservation_avoids_only_what_setres_made_before_it() {
    let mut bench = Bench::new(NODES, "SRCFG[d] TASKCOUNT=1 ACCESS=DEDICATED PRIORITY=9 DEPTH=1");
    setres(&mut bench, "-n m n3");
    assert_eq!(layout(&bench), "d.0.0 n3:1, m.0 n3:1");
    bench.advance(24 * HOUR);
    assert_eq!(layout(&bench), "d.0.0 n2:1, m.0 n3:1");
}

#[test]
fn spaceflex_moves_away_from_other_users_jobs() {
    for (flags, node) in [("SPACEFLEX", "n2"), ("BYNAME", "n3")] {
        let config = format!("SRCFG[r] TASKCOUNT=1 DAYS=TUE DEPTH=1 USERLIST=bob FLAGS={flags}");
        let mut bench = Bench::new(NODES, &config);
        bench.submit("-l nodes=n3,walltime=48:00:00");
        bench.advance(13 * HOUR);
        assert_eq!(layout(&bench), format!("r.0.0 {node}:1"));
    }
}

#[test]
fn limits_admit_by_cores_tasks_time_and_flags() {
    for (limit, admitted, refused) in [
        ("PROCLIMIT=2", "nodes=n1:ppn=2", "nodes=n1:ppn=3"),
        ("PROCLIMIT=>=3", "nodes=n1:ppn=3", "nodes=n1:ppn=2"),
        ("TASKLIMIT===2", "nodes=n1:ppn=2", "nodes=n1"),
        ("TIMELIMIT=>60", "nodes=n1,walltime=61", "nodes=n1,walltime=60"),
        ("TIMELIMIT=<60", "nodes=n1,walltime=59", "nodes=n1,walltime=60"),
        ("JOBATTRLIST=PREEMPTEE", "nodes=n1,flags=preemptee", "nodes=n1"),
    ] {
        let mut bench = standing(&[&format!("r HOSTLIST=n1 {limit}")]);
        let jobs = [refused, admitted].map(|it| bench.submit(&format!("-l {it}")));
        assert_eq!(jobs.map(|job| runs(&bench, job)), [false, true], "{limit}");
    }
}

#[test]
fn the_last_matching_entry_gives_the_affinity() {
    for (list, node) in [("USERLIST=alice", "n1"), ("USERLIST=alice GROUPLIST=alice-", "n2")] {
        let mut bench = standing(&[&format!("r HOSTLIST=n1 {list}")]);
        let job = bench.submit("-l nodes=1:a");
        assert_eq!(bench.holding(job), format!("{node}:1"));
    }
}

#[test]
fn byname_admits_only_jobs_that_name_it_and_pass_its_list() {
    let mut bench = standing(&["r HOSTLIST=n1 USERLIST=alice FLAGS=BYNAME"]);
    let unnamed = bench.submit("-l nodes=n1");
    assert_waits(&bench, unnamed, "reservation r.0.0 (maui.cfg:1)");
    let stranger = bench.qsub("bob", "-l advres=r").unwrap();
    assert_waits(&bench, stranger, "r.0.0 (maui.cfg:1), whose access list does not admit it");
    for name in ["r", "r.0", "r.0.0"] {
        let job = bench.submit(&format!("-W x=FLAGS:ADVRES:{name}"));
        assert_eq!(bench.holding(job), "n1:1");
    }
}

#[test]
fn a_confined_job_gets_only_what_its_reservation_has_unused() {
    let mut bench = standing(&["r HOSTLIST=n3 TASKCOUNT=3 RESOURCES=PROCS:1 USERLIST=alice"]);
    let first = bench.submit("-l nodes=1:ppn=2:gpus=1,mem=1gb -W x=FLAGS:ADVRES");
    let second = bench.submit("-l nodes=1:ppn=2 -W x=FLAGS:ADVRES");
    assert_eq!(bench.holding(first), "n3:2 gpu 0");
    assert_waits(&bench, second, "only inside reservation r.0.0 (maui.cfg:1), where it");
    let stranger = bench.qsub("bob", "-W x=FLAGS:ADVRES").unwrap();
    assert_waits(&bench, stranger, "none admits it");
    bench.end(first, ExitStatus(0));
    assert_eq!(bench.holding(second), "n3:2");
}

#[test]
fn a_confined_job_that_waits_says_nothing_of_one_that_differs_only_in_advres() {
    for other in ["", ",advres=roomy", " -W x=FLAGS:ADVRES"] {
        let mut bench =
            standing(&["full HOSTLIST=n1 USERLIST=alice", "roomy HOSTLIST=n2 USERLIST=alice"]);
        bench.submit("-l nodes=n1:ppn=4");
        bench.qmgr("set server scheduling = false").unwrap();
        let confined = [(); 2].map(|()| bench.submit("-l nodes=1:ppn=4,advres=full"));
        let other = bench.submit(&format!("-l nodes=1:ppn=4{other}"));
        bench.qmgr("set server scheduling = true").unwrap();
        assert_eq!(confined.map(|job| bench.holding(job)), ["waits"; 2]);
        assert_eq!(bench.holding(other), "n2:4");
    }
}

#[test]
fn a_confined_job_starts_with_its_reservation_and_must_end_within_it() {
    let mut bench = Bench::new(NODES, "");
    let [short, long] =
        [1, 3].map(|it| bench.submit(&format!("-l advres=c.0,walltime={it}:00:00")));
    assert_waits(&bench, short, "reservation c.0, and there is none of that name");
    setres(&mut bench, "-n c -u alice -s 14:00 -e 16:00 n1");
    assert_waits(
        &bench,
        short,
        "(set by root on Mon Jan  5 12:00:00), which starts at Mon Jan  5 14",
    );
    let planned = Pass::run(bench.view(), bench.now).plan_of(short).map(|it| it.interval.start);
    assert_eq!(planned.map(|start| start.since(bench.now).0), Some(2 * HOUR));
    bench.advance(2 * HOUR);
    assert_eq!(bench.holding(short), "n1:1");
    assert_waits(&bench, long, "a walltime of at most 02:00:00 would fit");
}

#[test]
fn a_job_that_names_tomorrow_s_instance_runs_tomorrow() {
    let config = "SRCFG[day] HOSTLIST=n1 STARTTIME=8:00:00 ENDTIME=18:00:00 USERLIST=alice";
    let mut bench = Bench::new(NODES, config);
    let job = bench.submit("-l advres=day.1.0,walltime=1:00:00");
    bench.advance(20 * HOUR - 1);
    assert!(!runs(&bench, job));
    bench.advance(1);
    assert_eq!(bench.holding(job), "n1:1");
}

#[test]
fn singleuse_ends_with_the_job_that_named_it() {
    let mut bench = Bench::new(NODES, "SRCFG[s] HOSTLIST=n2 USERLIST=alice FLAGS=SINGLEUSE");
    setres(&mut bench, "-u alice -x SINGLEUSE n1");
    for (options, left) in [
        ("nodes=n1", "s.0.0 n2:1, s.1.0 n2:1, alice.0 n1:1"),
        ("advres=alice.0", "s.0.0 n2:1, s.1.0 n2:1"),
        ("advres=s", "s.1.0 n2:1"),
    ] {
        let job = bench.submit(&format!("-l {options},walltime=60"));
        bench.end(job, ExitStatus(0));
        assert_eq!(layout(&bench), left);
    }
}

#[test]
fn the_owner_preempts_on_its_nodes() {
    let mut bench =
        standing(&["r HOSTLIST=n1 USERLIST=alice,bob OWNER=USER:bob FLAGS=OWNERPREEMPT"]);
    let guest = bench.submit("-l nodes=n1:ppn=4,flags=preemptee");
    let owner = bench.qsub("bob", "-l nodes=n1").unwrap();
    bench.bury();
    assert_eq!([guest, owner].map(|job| runs(&bench, job)), [false, true]);
}

#[test]
fn maintenance_holds_back_long_jobs_until_it_ends_by_itself() {
    let mut bench = Bench::new(NODES, "");
    assert_eq!(setres(&mut bench, "-s +1:00:00 -d 1:00:00 ALL"), "SYSTEM.0");
    let [long, short] = [3601, 3600].map(|it| bench.submit(&format!("-l walltime={it}")));
    assert!(runs(&bench, short));
    assert_waits(&bench, long, "SYSTEM.0 (set by root on Mon Jan  5 12:00:00)");
    bench.advance(2 * HOUR);
    assert!(runs(&bench, long) && bench.view().cluster.reservations.administrative.is_empty());
}

#[test]
fn tasks_come_from_what_is_free_at_that_time() {
    let mut bench = Bench::new(NODES, "");
    bench.submit("-l nodes=n3,walltime=1:00:00");
    setres(&mut bench, "-d 60 TASKS==2");
    assert!(setres_as(&mut bench, "root", "-d 60 TASKS==1").unwrap_err().contains("only 0 of 1"));
    setres(&mut bench, "-d 60 -r PROCS=1,GRES=gpu:1 TASKS>=2");
    setres(&mut bench, "-n later -s +1:00:00 -N ONEOF:FEATURE:b,a TASKS==2");
    setres(&mut bench, "-n forced -x FORCE -f b TASKS==1");
    let lies = "SYSTEM.0 n1:1 n2:1, SYSTEM.1 n3:2, later.0 n1:1 n2:1, forced.0 n3:1";
    assert_eq!(layout(&bench), lies);
}

#[test]
fn setres_refuses_what_it_cannot_read_or_find() {
    let mut bench = Bench::new(NODES, "");
    for (line, words) in [
        ("-s nonsense n1", "-s: `nonsense` is not a time"),
        ("-s 8:00 -d 1:00:00 n1", "invalid timeframe"),
        ("-s OFF n1", "must start"),
        ("n1,m1", "no matches found for node expression; cannot determine nodelist for 'm1'"),
        ("-f b n1", "no node of the expression"),
        ("-r GRES=tape n1", "no node has the resource tape"),
        ("-x BYNAM n1", "did you mean BYNAME?"),
        ("-p east n1", "east"),
        ("TASKS", "in quotes"),
        ("TASKS==0", "from 1 to"),
    ] {
        let refusal = setres_as(&mut bench, "root", line).unwrap_err();
        assert!(refusal.contains(words), "{line}: {refusal}");
    }
    assert_eq!(layout(&bench), "");
}

#[test]
fn users_reserve_only_under_resctlpolicy_any_and_release_only_their_own() {
    let refusal = setres_as(&mut Bench::new(NODES, ""), "alice", "n1").unwrap_err();
    assert!(refusal.contains("not authorized"));
    let mut bench = Bench::new(NODES, "RESCTLPOLICY ANY");
    assert_eq!(setres_as(&mut bench, "alice", "-u bob n1").as_deref(), Ok("bob.0"));
    assert!(release(&mut bench, "bob", "bob.0").unwrap_err().contains("not authorized"));
    assert!(release(&mut bench, "alice", "bob").unwrap_err().contains("did you mean bob.0?"));
    assert_eq!(release(&mut bench, "alice", "bob.0"), Ok(()));
}

#[test]
fn a_released_instance_without_an_end_is_back_after_a_day() {
    let mut bench = standing(&["r HOSTLIST=n1"]);
    release(&mut bench, "root", "r.0.0").unwrap();
    assert_eq!(layout(&bench), "");
    bench.advance(24 * HOUR);
    assert_eq!(layout(&bench), "r.0.0 n1:1");
}

#[test]
fn a_restart_keeps_the_hosts_and_the_end() {
    let mut bench = Bench::new("n1", "");
    setres(&mut bench, "-d 600 n1");
    let stored = Stored { cluster: bench.view().cluster.clone(), applied: None };
    let mut bench = Bench::resume(stored, declared("n1\nn10", ""), bench.now);
    assert_eq!(layout(&bench), "SYSTEM.0 n1:1");
    bench.advance(600);
    assert!(bench.view().cluster.reservations.administrative.is_empty());
}

#[test]
fn a_plan_made_before_setres_starts_nothing_on_its_nodes() {
    let mut bench = Bench::new("n1", "");
    let first = bench.submit("");
    let second = bench.submit("");
    let mut emptied = bench.view().clone();
    emptied.cluster.jobs.remove(&first);
    let plan = Pass::run(&emptied, bench.now).into_plan();
    assert_eq!(plan.starts.len(), 1);
    setres(&mut bench, "n1");
    bench.batch.carry_out(plan, bench.now);
    assert!(!runs(&bench, second));
}

#[test]
fn showbf_gives_the_windows_of_whoever_asks() {
    let mut bench = standing(&["r HOSTLIST=n3 USERLIST=bob MAXTIME=600"]);
    setres(&mut bench, "-s +3:00:00 -r PROCS=1 n1");
    bench.submit("-l nodes=n2:ppn=3,walltime=1:00:00");
    bench.submit("-l nodes=n2:ppn=4,walltime=1:00:00");
    let windows = |user: &str, nodes| {
        let seeker = Seeker { user: Some(user.into()), ..Seeker::default() };
        let asked = Asked { view: bench.view(), caller: &caller(user), now: bench.now };
        let found = FindWindows { seeker, nodes, ..FindWindows::default() }.answer(&asked).unwrap();
        found.windows.iter().map(|it| (it.cores, it.duration.map(|it| it.0))).collect_vec()
    };
    let of_alice = [(9, Some(600)), (5, Some(HOUR)), (4, Some(3 * HOUR)), (3, None)];
    assert_eq!(windows("alice", 0), of_alice);
    assert_eq!(windows("alice", 2), of_alice[..2]);
    assert_eq!(windows("bob", 0), [(9, Some(HOUR)), (8, Some(3 * HOUR)), (7, None)]);
}

#[test]
fn showbf_heeds_node_limits_access_policies_and_load() {
    let cores = |maui_cfg: &str| {
        let mut bench = Bench::new("n1 np=8", maui_cfg);
        bench.qsub("alice", "-l nodes=1:ppn=2").unwrap();
        bench.advance(1);
        bench.report("n1", &["loadave=5"]);
        [Some("alice"), Some("bob"), None].map(|user| {
            let (user, class) = (user.map(Into::into), Some("batch".into()));
            let seeker = Seeker { user, class, ..Seeker::default() };
            let asked = Asked { view: bench.view(), caller: &caller("root"), now: bench.now };
            let found = FindWindows { seeker, ..FindWindows::default() }.answer(&asked).unwrap();
            found.windows.first().map_or(0, |it| it.cores)
        })
    };
    for (maui_cfg, of_alice_bob_and_anybody) in [
        ("", [6, 6, 6]),
        ("NODECFG[n1] MAXJOB=1", [0, 0, 0]),
        ("NODECFG[n1] MAXJOBPERUSER=1", [0, 6, 6]),
        ("CLASSCFG[batch] MAXPROCPERNODE=5", [3, 3, 3]),
        ("NODEACCESSPOLICY SINGLEUSER", [6, 0, 6]),
        ("NODECFG[n1] MAXLOAD=4", [0, 0, 0]),
    ] {
        assert_eq!(cores(maui_cfg), of_alice_bob_and_anybody, "{maui_cfg}");
    }
}
