//! The two tables of jobs.

use std::borrow::Cow;

use crate::cli::output::printable;
use crate::cli::status::{field, field_or, shown};
use crate::model::Seconds;
use crate::wire::Object;

pub const HEADING: &str = "\
Job ID                    Name             User            Time Use S Queue
------------------------- ---------------- --------------- -------- - -----
";

const WIDE_HEADING: &str = "
                                                                                  Req'd       Req'd       Elap
Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory      Time    S   Time
----------------------- ----------- -------- ---------------- ------ ----- ------ --------- --------- - ---------
";

pub const DISK_HEADING: &str = "
                                                          Req'd     Req'd       Elap
Job ID                  Username    Queue    NDS   TSK    Memory    Time      S Time       BIG  FAST   PFS
----   ---------------- ----------- -------- ----- ------ --------- --------- - --------- ----- ----- -----
";

const ABSENT: &str = " -- ";
const NAME_WIDTH: usize = 16;
const HOSTS_WIDTH: usize = 76;

/// What follows a job's columns in the wide table.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub nodes: bool,
    pub comments: bool,
    pub one_line: bool,
}

pub fn row(job: &Object) -> String {
    format!(
        "{:<26.29} {:<NAME_WIDTH$} {:<15.15} {:>8.8} {:1.1} {:<15.15}\n",
        printable(&job.name),
        name_tail(&field_or(job, "Job_Name", "")),
        before('@', &field_or(job, "Job_Owner", "")),
        field_or(job, "resources_used.cput", "0"),
        field_or(job, "job_state", ""),
        before('@', &field_or(job, "queue", "")),
    )
}

fn before(mark: char, text: &str) -> &str {
    text.split_once(mark).map_or(text, |(head, _)| head)
}

/// A long name keeps its end, from a slash if it has one there.
fn name_tail(name: &str) -> Cow<'_, str> {
    let from_end = |count: usize| name.char_indices().nth_back(count - 1).map(|(at, _)| at);
    match from_end(NAME_WIDTH + 1).and(from_end(NAME_WIDTH - "...".len())) {
        Some(start) => {
            let tail = &name[start..];
            format!("...{}", &tail[tail.find('/').unwrap_or(0)..]).into()
        }
        None => name.into(),
    }
}

pub fn wide_heading(server: &str, comment: &str) -> String {
    format!("\n{}: {comment}{WIDE_HEADING}", printable(server))
}

/// The columns from NDS on, which both wide tables have.
fn request_and_use(job: &Object) -> String {
    let column = |name| field_or(job, name, ABSENT);
    let memory = ["vmem", "pvmem", "pmem", "mem", "dmem"]
        .iter()
        .find_map(|kind| field(job, &format!("Resource_List.{kind}")));
    let (limit, used) = match field(job, "Resource_List.cput") {
        Some(limit) => (limit, column("resources_used.cput")),
        None => (column("Resource_List.walltime"), elapsed(job).unwrap_or(ABSENT.into())),
    };
    format!(
        "{:>5.5} {:>6.6} {:>9.9} {limit:>9.9} {:1.1} {used:>9.9}",
        column("Resource_List.nodect"),
        tasks(job).unwrap_or(ABSENT.into()),
        memory.unwrap_or(ABSENT.into()),
        column("job_state"),
    )
}

fn id_owner_and_queue(job: &Object) -> String {
    let (owner, queue) = (field_or(job, "Job_Owner", ABSENT), field_or(job, "queue", ABSENT));
    format!("{:<23.22} {:<11.11} {queue:<8.8}", printable(&job.name), before('@', &owner))
}

pub fn disk_row(job: &Object) -> String {
    let none = format!(" {ABSENT:>5}").repeat(3);
    format!("{} {}{none}\n", id_owner_and_queue(job), request_and_use(job))
}

pub fn wide_row(job: &Object, extras: Extras) -> String {
    let column = |name| field_or(job, name, ABSENT);
    let (name, session) = (column("Job_Name"), column("session_id"));
    let mut text = format!(
        "{} {name:<16.16} {session:>6.6} {}",
        id_owner_and_queue(job),
        request_and_use(job)
    );
    if !(extras.nodes && extras.one_line) {
        text.push('\n');
    }
    if extras.nodes {
        let width = if extras.one_line { usize::MAX } else { HOSTS_WIDTH };
        text += &host_lines(&column("exec_host"), width);
    }
    if extras.comments && !column("comment").is_empty() {
        text += &format!("   {}\n", column("comment"));
    }
    text
}

fn elapsed(job: &Object) -> Option<Cow<'_, str>> {
    if !["R", "S", "E"].contains(&&*field(job, "job_state")?) {
        return None;
    }
    // The server counts down by its clock, whereas usage waits for a mom's report.
    let by_clock = || {
        let limit = (field(job, "Resource_List.walltime")?.split(':'))
            .try_fold(0_u64, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?;
        let remaining: i64 = field(job, "Walltime.Remaining")?.parse().ok()?;
        Some(Seconds(limit.saturating_add_signed(remaining.saturating_neg())).to_string().into())
    };
    Some(by_clock().unwrap_or_else(|| field_or(job, "resources_used.walltime", "00:00:00")))
}

/// The cores that a job asks for.
fn tasks(job: &Object) -> Option<Cow<'_, str>> {
    let Some(nodes) = field(job, "Resource_List.nodes") else {
        let counts = job.attributes.iter().filter(|it| {
            it.name == "Resource_List" && matches!(it.resource.as_deref(), Some("procs" | "ncpus"))
        });
        return counts.map(shown).find(|count| count != "0");
    };
    let count = |text: Option<&str>| text.and_then(|it| it.parse().ok()).unwrap_or(1_u64).max(1);
    let groups = nodes.split('+').map(|group| {
        let per_node = group.split(':').find_map(|part| part.strip_prefix("ppn="));
        count(group.split(':').next()).saturating_mul(count(per_node))
    });
    Some(groups.fold(0, u64::saturating_add).to_string().into())
}

/// Each entry of `exec_host` ends at its first dot.
fn host_lines(exec_host: &str, width: usize) -> String {
    let (mut text, mut line) = (String::new(), String::new());
    for (index, host) in exec_host.split('+').enumerate() {
        let entry = format!("{}{}", if index == 0 { "" } else { "+" }, before('.', host));
        if line.len() + entry.len() > width {
            text += &format!("   {}\n", std::mem::take(&mut line));
        }
        line += &entry;
    }
    text + &format!("   {line}\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;
    use crate::wire::ObjectKind;

    /// The attributes in `first` hide those of a running job.
    fn job(id: &str, first: &[&str]) -> Object {
        let running = [
            "Job_Name = gres",
            "Job_Owner = carol@head",
            "job_state = R",
            "queue = batch",
            "exec_host = node1/0-1",
            "Resource_List.nodes = 1:ppn=2",
            "Resource_List.walltime = 00:10:00",
            "Resource_List.mem = 1gb",
            "Resource_List.nodect = 1",
            "session_id = 5101",
            "Walltime.Remaining = 597",
        ];
        object(ObjectKind::Job, id, &[first, &running].concat())
    }

    #[test]
    fn rows_are_as_torque_prints_them() {
        assert_eq!(
            row(&job("0.head", &[])),
            "0.head                     gres             carol                  0 R batch          \n"
        );
        let extras = Extras { nodes: true, one_line: true, comments: false };
        assert_eq!(
            wide_row(&job("0.head", &[]), extras),
            "0.head                  carol       batch    gres               5101     1      2       \
             1gb  00:10:00 R  00:00:03   node1/0-1\n"
        );
    }

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!(name_tail("sixteen-letters-"), "sixteen-letters-");
        assert_eq!(name_tail("seventeen-letters"), "...nteen-letters");
        assert_eq!(name_tail("/home/alice/runs/job.sh"), ".../runs/job.sh");
        assert_eq!(name_tail(&"é".repeat(17)), format!("...{}", "é".repeat(13)));
    }

    #[test]
    fn user_text_stays_in_its_column() {
        let odd = job("1.head", &["Job_Name = é\n9.head ééééééééééé", "comment = a\nb"]);
        assert_eq!(row(&odd).chars().count(), row(&job("1.head", &[])).chars().count());
        let text = wide_row(&odd, Extras { comments: true, ..Extras::default() });
        assert!(text.contains(" é\\n9.head éééééé   5101 ") && text.ends_with("\n   a\\nb\n"));
    }

    #[test]
    fn tasks_count_every_group_of_nodes() {
        for (request, expected) in [
            ("Resource_List.nodes = 2:fast:ppn=4+node1:ppn=3+node2", Some("12")),
            ("Resource_List.nodes = 9999999999:ppn=9999999999", Some("18446744073709551615")),
            ("Resource_List.procs = 7", Some("7")),
            ("Resource_List.ncpus = 0", None),
        ] {
            assert_eq!(tasks(&object(ObjectKind::Job, "1", &[request])).as_deref(), expected);
        }
    }

    #[test]
    fn only_a_started_job_has_elapsed_time() {
        for (first, expected) in [
            (&["Walltime.Remaining = -5"][..], Some("00:10:05")),
            (&["Walltime.Remaining = ", "resources_used.walltime = 00:01:00"], Some("00:01:00")),
            (&["job_state = W"], None),
            (&["job_state = C"], None),
        ] {
            assert_eq!(elapsed(&job("1.head", first)).as_deref(), expected, "{first:?}");
        }
    }

    #[test]
    fn hosts_wrap_before_a_plus() {
        assert_eq!(host_lines("n1/0-7+n2.lab/0+n3/0", 9), "   n1/0-7+n2\n   +n3/0\n");
    }
}
