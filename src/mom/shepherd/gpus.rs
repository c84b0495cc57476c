//! The variables that select a job's GPUs.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use super::environment::Environment;
use crate::model::Numbers;
use crate::mom::launch::JobSpec;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const NVIDIA_DRIVER: &str = "proc/driver/nvidia";

/// `root` is where the drivers' files are found; without it the device numbers are used as they are.
pub fn select(
    job: &JobSpec,
    root: Option<&Path>,
    environment: &mut Environment,
) -> anyhow::Result<()> {
    let told_of_none = job.variable(CUDA).is_some_and(OsStr::is_empty);
    if job.gpus.is_empty() && !told_of_none {
        return Ok(());
    }
    let own = job.own_gpus().cloned().unwrap_or_default();
    if root.is_some_and(|root| root.join("dev/kfd").exists() && !root.join(NVIDIA_DRIVER).exists())
    {
        if !own.is_empty() {
            // HIP would apply these on top, to the devices that are left.
            for name in [CUDA, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"] {
                environment.remove(OsStr::new(name));
            }
            environment.insert(ROCR.into(), own.list().into());
            return Ok(());
        }
        environment.insert(ROCR.into(), "".into());
    }
    if own.is_empty() {
        environment.insert(CUDA.into(), "".into());
    } else {
        let cards = root.map(cards_in_pci_order).unwrap_or_default();
        environment.insert(CUDA.into(), ordinals(&own, &cards)?.list().into());
        environment.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    }
    Ok(())
}

/// The device numbers of the cards that CUDA counts.
fn cards_in_pci_order(root: &Path) -> Vec<u32> {
    let folders =
        fs::read_dir(root.join(NVIDIA_DRIVER).join("gpus")).into_iter().flatten().flatten();
    // A folder is named by its card's address, in hexadecimal of which only the domain can grow.
    let folders = folders.sorted_by_key(|it| (it.file_name().len(), it.file_name()));
    let texts = folders.filter_map(|it| fs::read_to_string(it.path().join("information")).ok());
    let cards: Vec<_> = texts.filter_map(|text| device_number(&text)).collect();
    // A container has device files for some cards only; a fresh boot has none until first use.
    let has_file = |number: &u32| root.join(format!("dev/nvidia{number}")).exists();
    if cards.iter().any(has_file) { cards.into_iter().filter(has_file).collect() } else { cards }
}

fn device_number(information: &str) -> Option<u32> {
    let field = |name| information.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let excluded = [field("GPU Excluded:"), field("Blacklisted:")].contains(&Some("Yes"));
    field("Device Minor:").filter(|_| !excluded)?.parse().ok()
}

fn ordinals(devices: &Numbers, cards: &[u32]) -> anyhow::Result<Numbers> {
    if cards.is_empty() {
        return Ok(devices.clone());
    }
    let ordinal = |device| {
        let found = (0..).zip(cards).find(|(_, card)| **card == device);
        found.map(|(ordinal, _)| ordinal).with_context(|| {
            let cards = cards.iter().sorted().join(",");
            format!("it was given GPU {device}, but the driver has only {cards}")
        })
    };
    devices.iter().map(ordinal).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mom::launch::tests::launch;

    const NVIDIA: [(&str, &str); 4] = [
        ("proc/driver/nvidia/gpus/0000:af:00.0/information", "Model: \t X\nDevice Minor: \t 0\n"),
        ("proc/driver/nvidia/gpus/0000:3b:00.0/information", "Device Minor: \t 2\n"),
        ("proc/driver/nvidia/gpus/0000:86:00.0/information", "Device Minor: \t 1\n"),
        (
            "proc/driver/nvidia/gpus/0000:01:00.0/information",
            "Device Minor: 3\nGPU Excluded:\t Yes",
        ),
    ];
    const AMD: [(&str, &str); 1] = [("dev/kfd", "")];

    /// The variables of a job on n1, on a machine that has these files.
    fn seen(files: &[(&str, &str)], gpus: &str, variables: &str) -> String {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let job = launch(&[("exec_gpus", gpus), ("Variable_List", variables)]).job;
        let mut environment = job.variables.iter().cloned().collect();
        match select(&job, Some(root.path()), &mut environment) {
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
        assert_eq!(seen(&[], "n1-gpu/3+n10-gpu/0+n1-gpu/1", "CUDA_VISIBLE_DEVICES=7"), cuda("1,3"));
    }

    #[test]
    fn device_numbers_become_places_in_pci_order() {
        assert_eq!(seen(&NVIDIA, "n1-gpu/0", ""), cuda("2"));
        assert_eq!(seen(&[&NVIDIA[..], &AMD].concat(), "n1-gpu/1+n1-gpu/2", ""), cuda("0,1"));
        assert_eq!(
            seen(&NVIDIA, "n1-gpu/3", ""),
            "it was given GPU 3, but the driver has only 0,1,2"
        );
    }

    #[test]
    fn cards_without_a_device_file_are_not_counted() {
        let files = [&NVIDIA[..], &[("dev/nvidia0", ""), ("dev/nvidia1", "")]].concat();
        assert_eq!(seen(&files, "n1-gpu/0", ""), cuda("1"));
    }

    #[test]
    fn an_amd_node_has_its_own_variable() {
        assert_eq!(seen(&AMD, "n1-gpu/2", "CUDA_VISIBLE_DEVICES=2"), "ROCR_VISIBLE_DEVICES=2");
        assert_eq!(
            seen(&AMD, "", "CUDA_VISIBLE_DEVICES=,ROCR_VISIBLE_DEVICES=0"),
            "CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES="
        );
    }

    #[test]
    fn a_job_without_gpus_on_this_node_sees_none() {
        assert_eq!(seen(&NVIDIA, "", "CUDA_VISIBLE_DEVICES="), "CUDA_VISIBLE_DEVICES=");
        assert_eq!(seen(&NVIDIA, "n10-gpu/0", "CUDA_VISIBLE_DEVICES=0"), "CUDA_VISIBLE_DEVICES=");
        assert_eq!(seen(&[], "", ""), "");
    }
}
