//! Telling Torque's own moms apart by their status.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::NodeStatus;
use super::hosts::parse_ranges;
use crate::model::{Hardware, Numbers, Series, StockMom};

#[derive(Deserialize)]
struct NumaNode {
    os_index: u32,
    cores: String,
    threads: String,
    gpus: Option<String>,
}

impl NodeStatus {
    /// The key under which a mom with cgroups describes its hardware.
    pub const LAYOUT_KEY: &str = "layout";

    /// `None` for Lanai's mom.
    pub fn stock_mom(&self) -> Option<StockMom> {
        let series = match (self.get("version"), self.get("cpuclock").or(self.get("macaddr"))) {
            (Some(_), _) => Series::From6_1,
            (None, Some(_)) => Series::From5_0,
            (None, None) => Series::From4_2,
        };
        let cgroups = self.get("node").zip(self.get(Self::LAYOUT_KEY)).and_then(hardware);
        self.get(Self::LANAI_KEY).is_none().then_some(StockMom { series, cgroups })
    }
}

fn hardware((name, layout): (&str, &str)) -> Option<Hardware> {
    // 6.0 repeats keys where 6.1 has arrays, so only the innermost objects are read as JSON.
    static NUMA_NODE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#""numanode"\s*:\s*(\{[^{}]*\})"#).ok());
    let found = NUMA_NODE.as_ref()?.captures_iter(layout);
    let nodes: Vec<NumaNode> =
        found.map(|it| serde_json::from_str(&it[1]).ok()).collect::<Option<_>>()?;
    let all = |of: fn(&NumaNode) -> &String| -> Numbers {
        let listed: Vec<_> = nodes.iter().filter_map(|node| parse_ranges(of(node))).collect();
        listed.iter().flat_map(Numbers::iter).collect()
    };
    let (cores, threads) = (all(|node| &node.cores), all(|node| &node.threads));
    (!cores.is_empty()).then(|| Hardware {
        name: name.into(),
        processors: cores.iter().chain(threads.iter()).collect(),
        memory_nodes: nodes.iter().map(|node| node.os_index).collect(),
        confines_gpus: nodes.iter().any(|node| node.gpus.is_some()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(items: &[&str]) -> Option<StockMom> {
        let items = items.iter().map(|item| (*item).into()).collect();
        NodeStatus { ports: <_>::default(), items }.stock_mom()
    }

    #[test]
    fn each_series_shows_by_the_keys_that_it_added() {
        let series = |items: &[&str]| read(items).map(|mom| mom.series);
        assert_eq!(series(&["opsys=linux"]), Some(Series::From4_2));
        assert_eq!(series(&["macaddr=00:00:00:00:00:01"]), Some(Series::From5_0));
        assert_eq!(series(&["cpuclock=Fixed", "version=6.1.3"]), Some(Series::From6_1));
        assert_eq!(series(&["version=6.1.3", "lanai=0.1.0"]), None);
    }

    #[test]
    fn both_forms_of_the_layout_are_read() {
        let of_6_1 = r#"layout={ "node" : [
            { "socket" : { "numanodes" : [ { "numanode" :
              { "cores" : "0,4", "mem" : "1", "os_index" : 0, "threads" : "1,5" } } ], "os_index" : 0 } },
            { "socket" : { "numanodes" : [ { "numanode" :
              { "cores" : "2", "gpus" : "0-1", "mem" : "1", "os_index" : 2, "threads" : "" } } ] } } ] }"#;
        let of_6_0 = r#"layout={"node":{"socket":{"os_index":0,"numanode":{"os_index":0,
            "cores":"0,4","threads":"1,5","mem":1}},"socket":{"os_index":1,"numanode":{"os_index":2,
            "cores":"2","threads":"","mem":1,"gpus":"0-1"}}}}"#;
        let expected = Hardware {
            name: "n1".into(),
            processors: vec![0, 2, 4, 1, 5],
            memory_nodes: [0, 2].into_iter().collect(),
            confines_gpus: true,
        };
        for layout in [of_6_1, of_6_0] {
            assert_eq!(read(&["node=n1", layout]).unwrap().cgroups.as_ref(), Some(&expected));
        }
        assert_eq!(read(&["node=n1", "layout={}"]).unwrap().cgroups, None);
    }
}
