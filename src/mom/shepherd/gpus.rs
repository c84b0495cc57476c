//! The variables that select a job's GPUs.
//!
//! CUDA and ROCm number only the devices that a process can open. In a confined job those are its
//! own, so their numbers are certain. Any other job gets UUIDs, which stay right when a card fails.

use std::ffi::OsStr;

use anyhow::Context;
use itertools::Itertools;

use super::environment::Environment;
use crate::model::{Numbers, Vendor};
use crate::mom::gpus::Card;
use crate::mom::launch::Launch;

const CUDA: &str = Vendor::Nvidia.selector();
const ROCR: &str = Vendor::Amd.selector();

/// Makes `visible` the GPUs of a process. `confined_to` are the only ones that it can open.
pub fn select(
    launch: &Launch,
    visible: &Numbers,
    confined_to: Option<&Numbers>,
    environment: &mut Environment,
) -> anyhow::Result<()> {
    let Launch { job, cards, .. } = launch;
    if !job.is_told_of_gpus() {
        return Ok(());
    }
    let vendor = match cards.first() {
        Some(card) => card.vendor,
        None if job.variable(ROCR).is_some() && job.variable(CUDA).is_none() => Vendor::Amd,
        None => Vendor::Nvidia,
    };
    let list = names(cards, vendor, visible, confined_to)?.join(",");
    environment.insert(vendor.selector().into(), list.into());
    match vendor {
        _ if visible.is_empty() => drop(environment.insert(CUDA.into(), "".into())),
        Vendor::Nvidia => drop(environment.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into())),
        // HIP would apply these on top, to the devices that are left.
        Vendor::Amd => {
            for name in [CUDA, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"] {
                environment.remove(OsStr::new(name));
            }
        }
    }
    Ok(())
}

fn names(
    cards: &[Card],
    vendor: Vendor,
    visible: &Numbers,
    confined_to: Option<&Numbers>,
) -> anyhow::Result<Vec<String>> {
    let can_open = |number: &u32| confined_to.is_none_or(|own| own.contains(*number));
    let ranked = cards.iter().filter(|card| card.rank.is_some()).sorted_by_key(|card| card.rank);
    let ranked = ranked.collect_vec();
    if ranked.is_empty() {
        let ordinal = |number| match confined_to.filter(|_| !cards.is_empty()) {
            Some(own) => own.iter().take_while(|it| *it < number).count().to_string(),
            None => vendor.usual_ordinal(number).to_string(),
        };
        return Ok(visible.iter().map(ordinal).collect());
    }
    let name = |number| {
        let mut counted = ranked.iter().filter(|card| can_open(&card.number));
        let (ordinal, card) =
            counted.find_position(|it| it.number == number).with_context(|| {
                let known = ranked.iter().map(|card| card.number).sorted().join(",");
                format!("it was given GPU {number}, but the driver has only {known}")
            })?;
        let uuid = card.uuid.clone().filter(|_| confined_to.is_none() || card.is_instance());
        anyhow::Ok((ordinal, uuid))
    };
    let names: Vec<_> = visible.iter().map(name).try_collect()?;
    // One list holds one kind of name.
    let (ordinals, uuids): (Vec<usize>, Vec<Option<String>>) = names.into_iter().sorted().unzip();
    let uuids: Option<Vec<String>> = uuids.into_iter().collect();
    Ok(uuids.unwrap_or_else(|| ordinals.iter().map(usize::to_string).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mom::launch::tests::launch;

    /// In the driver's order. A UUID may be empty.
    fn cards(vendor: Vendor, cards: &[(u32, &str)]) -> Vec<Card> {
        let card = |(rank, &(number, uuid)): (usize, &(u32, &str))| {
            let uuid = Some(uuid.to_owned()).filter(|uuid| !uuid.is_empty());
            Card { number, vendor, files: Vec::new(), uuid, rank: Some(rank) }
        };
        cards.iter().enumerate().map(card).collect()
    }

    fn nvidia() -> Vec<Card> {
        cards(Vendor::Nvidia, &[(2, "GPU-c"), (1, "GPU-b"), (0, ""), (1022, "MIG-d")])
    }

    /// The variables of a job on n1.
    fn seen(cards: Vec<Card>, is_confined: bool, gpus: &str, variables: &str) -> String {
        let launch = launch(&[("exec_gpus", gpus), ("Variable_List", variables)]);
        let launch = Launch { cards, ..launch };
        let mut environment = launch.job.variables.iter().cloned().collect();
        let own = launch.job.own_gpus().cloned().unwrap_or_default();
        match select(&launch, &own, is_confined.then_some(&own), &mut environment) {
            Ok(()) => environment
                .iter()
                .map(|(a, b)| format!("{}={}", a.display(), b.display()))
                .join(" "),
            Err(error) => error.to_string(),
        }
    }

    fn cuda(list: &str) -> String {
        format!("CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={list}")
    }

    #[test]
    fn without_a_driver_the_device_numbers_replace_the_users() {
        let gpus = "n1-gpu/3+n10-gpu/0+n1-gpu/1";
        assert_eq!(seen(vec![], false, gpus, "CUDA_VISIBLE_DEVICES=7"), cuda("1,3"));
    }

    #[test]
    fn a_job_that_can_open_all_cards_gets_uuids_or_places_in_pci_order() {
        assert_eq!(seen(nvidia(), false, "n1-gpu/1+n1-gpu/2", ""), cuda("GPU-c,GPU-b"));
        assert_eq!(seen(nvidia(), false, "n1-gpu/0+n1-gpu/2", ""), cuda("0,2"));
        assert_eq!(
            seen(nvidia(), false, "n1-gpu/3", ""),
            "it was given GPU 3, but the driver has only 0,1,2,1022"
        );
    }

    #[test]
    fn a_confined_job_counts_only_its_own_cards() {
        assert_eq!(seen(nvidia(), true, "n1-gpu/0+n1-gpu/1", ""), cuda("0,1"));
        assert_eq!(seen(nvidia(), true, "n1-gpu/1022", ""), cuda("MIG-d"));
        let (task, job) = (Numbers::from_iter([0]), Numbers::from_iter([0, 2]));
        assert_eq!(names(&nvidia(), Vendor::Nvidia, &task, Some(&job)).unwrap(), ["1"]);
    }

    #[test]
    fn an_amd_node_has_its_own_variable() {
        let amd = || cards(Vendor::Amd, &[(129, ""), (128, "")]);
        assert_eq!(
            seen(amd(), false, "n1-gpu/128", "CUDA_VISIBLE_DEVICES=2"),
            "ROCR_VISIBLE_DEVICES=1"
        );
        assert_eq!(
            seen(vec![], false, "n1-gpu/130", "ROCR_VISIBLE_DEVICES="),
            "ROCR_VISIBLE_DEVICES=2"
        );
        assert_eq!(
            seen(amd(), false, "", "CUDA_VISIBLE_DEVICES=,ROCR_VISIBLE_DEVICES=0"),
            "CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES="
        );
    }

    #[test]
    fn a_job_without_gpus_on_this_node_sees_none() {
        let none = "CUDA_VISIBLE_DEVICES=";
        assert_eq!(seen(nvidia(), false, "", none), none);
        assert_eq!(seen(nvidia(), false, "n10-gpu/0", "CUDA_VISIBLE_DEVICES=0"), none);
        assert_eq!(seen(vec![], false, "", ""), "");
    }
}
