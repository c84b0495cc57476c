//! The attributes that carry an allocation: `exec_host` and `exec_gpus`.

use itertools::Itertools;

use crate::model::{Allocation, HostName, NodeSpec, Numbers};

/// `node1/0-1+node2/0-1`. A 6.1 mom hangs on a host that is named twice.
pub fn exec_host(allocation: &Allocation) -> String {
    allocation.hosts.iter().map(|share| format!("{}/{}", share.node, share.cores)).join("+")
}

/// `node1-gpu/0+node1-gpu/2`, or `None` for a job without GPUs.
pub fn exec_gpus(allocation: &Allocation) -> Option<String> {
    let mut entries = allocation
        .hosts
        .iter()
        .flat_map(|share| share.gpus.iter().map(|number| format!("{}-gpu/{number}", share.node)));
    allocation.has_gpus().then(|| entries.join("+"))
}

/// Each host once, in order, with its cores. `n/0+n/1` and `n/0-1` read alike.
pub fn parse_exec_host(text: &str) -> Option<Vec<(HostName, Numbers)>> {
    parse(text, "/")
}

/// Each host once, in order, with its GPUs.
pub fn parse_exec_gpus(text: &str) -> Option<Vec<(HostName, Numbers)>> {
    parse(text, "-gpu/")
}

fn parse(text: &str, separator: &str) -> Option<Vec<(HostName, Numbers)>> {
    let mut hosts: Vec<(HostName, Numbers)> = Vec::new();
    for entry in text.split('+') {
        let (host, ranges) = entry.rsplit_once(separator)?;
        let numbers = parse_ranges(ranges)?;
        match hosts.iter_mut().rev().find(|(known, _)| known.as_str() == host) {
            Some((_, known)) => *known = known.iter().chain(numbers.iter()).collect(),
            None => hosts.push((host.into(), numbers)),
        }
    }
    Some(hosts)
}

pub(super) fn parse_ranges(text: &str) -> Option<Numbers> {
    let number = |text: &str| text.parse().ok().filter(|number| *number < NodeSpec::MAX_CORES);
    let ranges = text.split(',').map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(number(first)?..=number(last)?)
    });
    Some(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hosts: Option<Vec<(HostName, Numbers)>>) -> String {
        hosts.unwrap().iter().map(|(host, numbers)| format!("{host}={}", numbers.list())).join(" ")
    }

    #[test]
    fn both_forms_of_exec_host_are_read() {
        assert_eq!(shown(parse_exec_host("a/3,5-6+b/0")), "a=3,5,6 b=0");
        assert_eq!(shown(parse_exec_host("a/1+a/0+b/0")), "a=0,1 b=0");
        assert_eq!(parse_exec_host("a/0-4000000000"), None);
    }

    #[test]
    fn node1_does_not_take_the_gpus_of_node10() {
        let text = "node1-gpu/0+node10-gpu/1+my-gpu-gpu/2";
        assert_eq!(shown(parse_exec_gpus(text)), "node1=0 node10=1 my-gpu=2");
    }
}
