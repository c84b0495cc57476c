//! The keys of `-W x=`, and Moab's spellings of them with `-l`.

use super::resources::ResourceList;
use crate::model::{Description, JobAttribute, JobFlag, NodeAccess, Options};
use crate::syntax::{quantity, request};

/// The resources that stand for a key, and that key.
const AS_RESOURCES: [(&str, &str); 6] = [
    ("advres", "ADVRES"),
    ("flags", "FLAGS"),
    ("jobflags", "FLAGS"),
    ("naccesspolicy", "NACCESSPOLICY"),
    ("qos", "QOS"),
    ("queuejob", "QUEUEJOB"),
];

#[derive(Debug, Default)]
pub struct Asked {
    pub options: Options,
    pub access: NodeAccess,
    /// What was accepted but is not in force.
    pub ignored: Vec<String>,
}

impl Asked {
    pub fn read(resources: &ResourceList, description: &Description) -> Self {
        let mut asked = Self::default();
        if description.get(JobAttribute::NodeExclusive).map(quantity::flag) == Some(Ok(true)) {
            asked.access = NodeAccess::SingleJob;
        }
        let listed =
            AS_RESOURCES.iter().filter_map(|(name, key)| Some((*key, resources.get(name)?)));
        let extensions = description.get(JobAttribute::Extensions).unwrap_or_default();
        for (key, value) in listed.chain(request::extensions(extensions)) {
            asked.add(key, value);
        }
        asked
    }

    fn add(&mut self, key: &str, value: &str) {
        match (key.to_uppercase().as_str(), value.to_uppercase().as_str()) {
            ("NACCESSPOLICY", "SINGLEJOB" | "SINGLETASK") => self.access = NodeAccess::SingleJob,
            ("NACCESSPOLICY", "SHARED") | ("QUEUEJOB", "TRUE") | ("GRES", _) => {}
            ("QUEUEJOB", "FALSE") => self.options.flags |= JobFlag::NoQueue,
            ("QOS", _) => self.options.qos = Some(value.into()),
            ("ADVRES", _) => {
                self.options.flags |= JobFlag::AdvRes;
                self.options.reservation = (!value.is_empty()).then(|| value.into());
            }
            ("FLAGS", _) => value.split(',').for_each(|flag| self.add_flag(flag)),
            _ => self.ignored.push(format!("{key}:{value}")),
        }
    }

    /// Flags that give a job rights come only from maui.cfg.
    fn add_flag(&mut self, text: &str) {
        use JobFlag::{AdvRes, DedicatedNode, NoQueue, Preemptee, Restartable, Span};
        let (name, rest) = text.split_once(':').unwrap_or((text, ""));
        match name.parse() {
            Ok(AdvRes) => return self.add("ADVRES", rest),
            Ok(DedicatedNode) => self.access = NodeAccess::SingleJob,
            Ok(flag @ (NoQueue | Preemptee | Restartable | Span)) => self.options.flags |= flag,
            _ => self.ignored.push(format!("FLAGS:{name}")),
        }
        rest.split(':').filter(|more| !more.is_empty()).for_each(|more| self.add_flag(more));
    }
}
