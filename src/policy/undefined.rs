//! Names that a list uses and nothing defines, which are mostly slips of the pen.

use itertools::Itertools;

use super::Policy;
use super::table::Mention;
use crate::model::{PartitionName, QueueName};
use crate::syntax::values::Word;
use crate::syntax::{Diagnostic, closest};

impl Policy {
    /// QOS levels without settings, and partitions without nodes.
    pub fn undefined_names(&self) -> Vec<Diagnostic> {
        let levels = self.mentioned(Mention::DefinedQos).map(|it| &*it.text).collect_vec();
        let levels = self.missing(Mention::ListedQos, &levels).map(|(name, help)| {
            let help = help.unwrap_or(format!("it has no effect without QOSCFG[{}]", name.text));
            name.span.warning(format!("the QOS {} has no settings", name.text)).help(help)
        });
        let partitions = self.placement.partitions.iter().map(PartitionName::as_str);
        let partitions = partitions.chain(["ALL"]).collect_vec();
        // With a header, the nodes' features name the partitions.
        let partitions = (self.missing(Mention::Partition, &partitions))
            .filter(|_| self.placement.headers.partition.is_none())
            .map(|(name, help)| {
                let warning =
                    name.span.warning(format!("no node is in the partition {}", name.text));
                warning.help(help.unwrap_or("see NODECFG PARTITION".into()))
            });
        levels.chain(partitions).collect()
    }

    /// The classes that are none of `queues`.
    pub fn undefined_classes<'a>(
        &self,
        queues: impl Iterator<Item = &'a QueueName>,
    ) -> Vec<Diagnostic> {
        let queues = queues.map(QueueName::as_str).collect_vec();
        let warning = |(name, help): (&Word, Option<String>)| {
            let warning = name.span.warning(format!("there is no queue {}", name.text));
            warning.help(help.unwrap_or("a class is a queue, and qmgr creates it".into()))
        };
        self.missing(Mention::Class, &queues).map(warning).collect()
    }

    fn mentioned(&self, kind: Mention) -> impl Iterator<Item = &Word> {
        self.mentions.iter().filter(move |(it, _)| *it == kind).map(|(_, name)| name)
    }

    /// The first mention of each name that is not `known`, with a guess at what was meant.
    fn missing<'a>(
        &'a self,
        kind: Mention,
        known: &'a [&'a str],
    ) -> impl Iterator<Item = (&'a Word, Option<String>)> {
        let names = self.mentioned(kind).unique_by(|name| &name.text);
        names.filter(|it| it.text != "DEFAULT" && !known.contains(&&*it.text)).map(|name| {
            (
                name,
                closest(&name.text, known.iter().copied()).map(|it| format!("did you mean {it}?")),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::testing::declared;

    fn said(problems: &[Diagnostic]) -> Vec<String> {
        let words = |it: &Diagnostic| [&it.message].into_iter().chain(&it.help).join("; ");
        problems.iter().map(words).collect()
    }

    #[test]
    fn each_undefined_name_is_pointed_out_once() {
        let config = "USERCFG[ann] QDEF=hihg PLIST=east:west\nGROUPCFG[lab] QLIST=hihg,high,DEFAULT\n\
                      QOSCFG[high] PRIORITY=1\nNODECFG[n1] PARTITION=east\nSYSCFG PLIST=ALL\n\
                      CLASSCFG[DEFAULT] PRIORITY=1\nCLASSCFG[batch] PRIORITY=1\n\
                      SRCFG[a] PERIOD=INFINITY HOSTLIST=n1 CLASSLIST=batch-,debug+";
        let policy = declared("n1", config).policy;
        let names = said(&policy.undefined_names());
        assert!(names[0].starts_with("the QOS hihg has no settings"), "{names:?}");
        assert!(names[1].starts_with("no node is in the partition west") && names.len() == 2);
        assert_eq!(
            said(&policy.undefined_classes([&"batch".into()].into_iter())),
            ["there is no queue debug; a class is a queue, and qmgr creates it"]
        );
    }
}
