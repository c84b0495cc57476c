//! `qstat -f`: every attribute, wrapped as Torque wraps it.

use crate::cli::output::printable;
use crate::cli::status::{date, shown};
use crate::model::Zone;
use crate::wire::{Object, ObjectKind};

const WIDTH: usize = 77;
const TAB: usize = 8;
pub const JOB_DATES: [&str; 8] = [
    "ctime",
    "etime",
    "mtime",
    "qtime",
    "start_time",
    "comp_time",
    "checkpoint_time",
    "Execution_Time",
];

pub fn text(object: &Object, one_line: bool, zone: &Zone) -> String {
    let label = match object.kind {
        ObjectKind::Job => "Job Id",
        ObjectKind::Queue => "Queue",
        ObjectKind::Server => "Server",
        ObjectKind::Node => "Node",
    };
    let mut text = format!("{label}: {}\n", printable(&object.name));
    for attribute in &object.attributes {
        let is_date = object.kind == ObjectKind::Job && JOB_DATES.contains(&&*attribute.name);
        let value = if is_date { date(attribute, zone) } else { shown(attribute) };
        let overdue = attribute.name == "Walltime" && value.starts_with('-');
        let name = if overdue { "Walltime.Exceeded".into() } else { attribute.full_name() };
        let start = format!("    {} = ", printable(&name));
        text += &start;
        text += &if one_line { value } else { wrap(&value, start.len()).into() };
        text.push('\n');
    }
    text + "\n"
}

/// Breaks after a comma, and within an item that fills a line. Commas take no column.
fn wrap(value: &str, mut column: usize) -> String {
    let mut text = String::new();
    for (index, item) in value.split(',').enumerate() {
        if index > 0 {
            text.push(',');
        }
        if index > 0 && column + item.len() >= WIDTH {
            text += "\n\t";
            column = TAB + 1;
        }
        for letter in item.chars() {
            text.push(letter);
            column += letter.len_utf8();
            if column > WIDTH {
                text += "\n\t";
                column = TAB;
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;

    const VARIABLES: &str = "Variable_List = PBS_O_QUEUE=batch,PBS_O_HOME=/home/carol,\
        PBS_O_LOGNAME=carol,PBS_O_PATH=/opt/torque6/bin:/usr/bin:/bin,A=1,B=two words";

    #[test]
    fn a_job_is_as_torque_prints_it() {
        let lines = ["ctime = 1798199083", VARIABLES, "Walltime.Remaining = -3"];
        assert_eq!(
            text(&object(ObjectKind::Job, "0.head", &lines), false, &Zone::utc()),
            "Job Id: 0.head
    ctime = Fri Dec 25 11:44:43 2026
    Variable_List = PBS_O_QUEUE=batch,PBS_O_HOME=/home/carol,
\tPBS_O_LOGNAME=carol,PBS_O_PATH=/opt/torque6/bin:/usr/bin:/bin,A=1,
\tB=two words
    Walltime.Exceeded = -3

"
        );
    }

    #[test]
    fn a_queue_is_as_torque_prints_it() {
        let lines = [
            "state_count = Transit:0 Queued:4 Held:3 Waiting:0 Running:1 Exiting:0 Complete:0 ",
            "mtime = 1798198972",
        ];
        assert_eq!(
            text(&object(ObjectKind::Queue, "batch", &lines), false, &Zone::utc()),
            "Queue: batch
    state_count = Transit:0 Queued:4 Held:3 Waiting:0 Running:1 Exiting:0 Comp
\tlete:0 \n    mtime = 1798198972

"
        );
    }

    #[test]
    fn one_line_holds_any_value() {
        let job = object(ObjectKind::Job, "0.head", &[VARIABLES, "Job_Name = a\nJob Id: 1"]);
        assert_eq!(
            text(&job, true, &Zone::utc()),
            format!("Job Id: 0.head\n    {VARIABLES}\n    Job_Name = a\\nJob Id: 1\n\n")
        );
    }

    #[test]
    fn wrapping_loses_nothing() {
        let value = format!("a,,{},b,", "é".repeat(100));
        assert_eq!(wrap(&value, 20).replace("\n\t", ""), value);
    }
}
