//! Where what Lanai sends differs from what was recorded. It may send more.

use std::collections::{BTreeMap, BTreeSet};

use super::dis::{Attributes, Reply, Request};

/// These must be there, with any value: times, measurements and versions.
const VOLATILE: &str = "ctime etime mtime qtime start_time comp_time total_runtime rectime status \
                        Walltime.Remaining pbs_version net_counter";

#[derive(Default)]
pub struct Differences {
    pub recording: String,
    /// Jobs whose submission is in no recording. Only their state is compared.
    pub improvised: &'static [&'static str],
    /// By `RECORDING: KIND`, with examples.
    pub found: BTreeMap<String, BTreeSet<String>>,
}

impl Differences {
    fn note(&mut self, kind: String, example: String) {
        self.found.entry(format!("{}: {kind}", self.recording)).or_default().insert(example);
    }

    pub fn of_replies(&mut self, request: &Request, recorded: &Reply, got: Option<&Reply>) {
        let kind = request.kind;
        let Some(got) = got.filter(|got| got.head == recorded.head) else {
            let outcome = format!("outcome of request {kind}");
            return self.note(outcome, format!("{got:?} for {recorded:?}"));
        };
        let names = |reply: &Reply| -> BTreeSet<String> {
            let is_refusal = reply.head[1] != 0;
            let strings = reply.strings.iter().filter(|_| !is_refusal);
            strings.chain(reply.objects.keys()).cloned().collect()
        };
        if names(got) != names(recorded) {
            let example = format!("{:?} for {:?}", names(got), names(recorded));
            self.note(format!("names from request {kind}"), example);
        }
        // Scripts look for the phrase that a refusal starts with.
        let phrase = |reply: &Reply| {
            let text = reply.strings.first().filter(|_| reply.head[1] != 0)?;
            Some(text.split("MSG=").next()?.trim().to_owned())
        };
        if phrase(got) != phrase(recorded) {
            let example = format!("{:?} for {:?}", got.strings, recorded.strings);
            self.note(format!("phrase of {}", got.head[1]), example);
        }
        for (name, attributes) in &recorded.objects {
            if let Some(ours) = got.objects.get(name) {
                self.of_attributes("status", name, attributes, ours);
            }
        }
    }

    pub fn of_orders(&mut self, recorded: &Request, sent: Option<&Request>) {
        let job = &recorded.strings[0];
        match sent {
            Some(sent) => self.of_attributes("order", job, &recorded.attributes, &sent.attributes),
            None => self.note(format!("no order {}", recorded.kind), job.clone()),
        }
    }

    fn of_attributes(
        &mut self,
        place: &str,
        object: &str,
        recorded: &Attributes,
        got: &Attributes,
    ) {
        // The order of a list's items means nothing.
        let items =
            |list: &String| list.split([',', '+']).map(String::from).collect::<BTreeSet<_>>();
        let is_improvised = self.improvised.contains(&object);
        for (name, value) in recorded.iter().filter(|it| !is_improvised || it.0 == "job_state") {
            match got.get(name) {
                None => self.note(format!("{place} lacks {name}"), format!("{object} {value:?}")),
                Some(_) if VOLATILE.split(' ').any(|it| it == name) => {}
                Some(ours) if items(ours) == items(value) => {}
                Some(ours) if name == "Variable_List" && items(ours).is_superset(&items(value)) => {
                }
                Some(ours) => {
                    self.note(
                        format!("{place} {name}"),
                        format!("{object} {ours:?} for {value:?}"),
                    );
                }
            }
        }
    }
}
