//! `qstat -F json`: PBS Pro's form, which PSI/J and qtop ask for.

use serde_json::{Map, Value, json};

use super::full::JOB_DATES;
use crate::cli::status::date;
use crate::model::{Timestamp, Zone};
use crate::wire::{Attribute, Object, ObjectKind, TORQUE_VERSION, list};

/// These stay text even if they are all digits.
const NAMES: [&str; 4] = ["Job_Name", "Account_Name", "queue", "comment"];

pub struct Report<'a> {
    pub server: &'a str,
    pub now: Timestamp,
    pub zone: Zone,
    /// With `-x` PBS Pro shows ended jobs, whose state is F there.
    pub with_history: bool,
}

impl Report<'_> {
    pub fn of(&self, kind: ObjectKind, objects: &[Object]) -> Value {
        let key = match kind {
            ObjectKind::Job => "Jobs",
            ObjectKind::Queue => "Queue",
            ObjectKind::Server | ObjectKind::Node => "Server",
        };
        let objects: Map<_, _> =
            objects.iter().map(|it| (it.name.clone(), self.fields(it))).collect();
        json!({
            "timestamp": self.now.0,
            "pbs_version": TORQUE_VERSION,
            "pbs_server": self.server,
            key: objects,
        })
    }

    fn fields(&self, object: &Object) -> Value {
        let mut fields = json!({});
        for attribute in &object.attributes {
            let name =
                if attribute.name == "exit_status" { "Exit_status" } else { &attribute.name };
            match &attribute.resource {
                Some(resource) if fields[name].is_null() || fields[name].is_object() => {
                    fields[name][resource] = self.value(attribute);
                }
                _ => fields[name] = self.value(attribute),
            }
        }
        fields
    }

    fn value(&self, attribute: &Attribute) -> Value {
        let text = attribute.text();
        match attribute.name.as_str() {
            "job_state" if text == "C" && self.with_history => "F".into(),
            "Variable_List" => (list::split(&attribute.value).iter())
                .map(|item| list::variable(item))
                .map(|(name, value)| {
                    (String::from_utf8_lossy(name), String::from_utf8_lossy(value))
                })
                .collect(),
            name if JOB_DATES.contains(&name) => date(attribute, &self.zone).into(),
            name if NAMES.contains(&name) => text.into(),
            _ => text.parse::<i64>().map_or(text.into(), Value::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;

    #[test]
    fn an_ended_job_reads_as_in_pbs_pro() {
        let lines = [
            "Job_Name = 7",
            "job_state = C",
            "exit_status = 3",
            "ctime = 0",
            "Resource_List.nodect = 2",
            "Variable_List = A=1,B=x",
        ];
        let report =
            Report { server: "head", now: Timestamp(9), zone: Zone::utc(), with_history: true };
        let job = json!({
            "Job_Name": "7",
            "job_state": "F",
            "Exit_status": 3,
            "ctime": "Thu Jan  1 00:00:00 1970",
            "Resource_List": {"nodect": 2},
            "Variable_List": {"A": "1", "B": "x"},
        });
        let shown = report.of(ObjectKind::Job, &[object(ObjectKind::Job, "1.head", &lines)]);
        assert_eq!((&shown["Jobs"]["1.head"], &shown["pbs_server"]), (&job, &json!("head")));
    }
}
