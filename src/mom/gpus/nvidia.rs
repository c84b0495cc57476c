//! NVIDIA's GPUs. The driver's files in /proc list the cards; NVML adds links, MIG instances,
//! health and use.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::{PciInfo, ProcessInfo};
use nvml_wrapper::{Device, Nvml};

use super::{Found, entries, field, kind, near_cores, under};
use crate::model::{Bytes, Gpu, GpuUse};
use crate::sys::nvml::instance_ids;

const DRIVER: &str = "proc/driver/nvidia";
const MOST_LINKS: u32 = 36;

/// Domain, bus and device on PCI. CUDA counts in this order when asked to.
type Address = (u32, u32, u32);

fn address(info: PciInfo) -> Address {
    (info.domain, info.bus, info.device)
}

pub fn find(root: &Path, nvml: Result<Nvml, NvmlError>) -> Vec<Found> {
    let listed = listed(root);
    let (mut cards, fault) = match nvml {
        Ok(nvml) => examine(root, &nvml),
        // A node needs no NVML to compute.
        Err(NvmlError::LibloadingError(_) | NvmlError::FailedToLoadSymbol(_)) => <_>::default(),
        Err(error) => (BTreeMap::new(), Some(error)),
    };
    for (address, mut card) in listed {
        card.fault = fault.as_ref().map(|error| format!("NVML says: {error}"));
        cards.entry(address).or_insert(vec![card]);
    }
    cards.into_values().flatten().collect()
}

fn whole(root: &Path, at: Address, number: u32, model: &str, uuid: Option<String>) -> Found {
    let device = format!("sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.0", at.0, at.1, at.2);
    let near_cores = near_cores(&root.join(device));
    let gpu = Gpu { kind: kind(model), near_cores, ..Gpu::numbered(number) };
    Found { gpu, files: vec![format!("/dev/nvidia{number}")], uuid, fault: None, usage: None }
}

fn listed(root: &Path) -> Vec<(Address, Found)> {
    let card = |folder: &Path| {
        let parts = folder.file_name()?.to_str()?.split([':', '.']);
        let at = parts.map_while(|part| u32::from_str_radix(part, 16).ok()).next_tuple()?;
        let text = fs::read_to_string(folder.join("information")).ok()?;
        let field = |name| field(&text, name);
        let excluded = [field("GPU Excluded"), field("Blacklisted")].contains(&Some("Yes"));
        let number = field("Device Minor").filter(|_| !excluded)?.parse().ok()?;
        // It is all question marks until the card has been used.
        let uuid = field("GPU UUID").filter(|it| !it.contains('?')).map(Into::into);
        Some((at, whole(root, at, number, field("Model").unwrap_or_default(), uuid)))
    };
    let mut cards =
        entries(&root.join(DRIVER).join("gpus")).iter().filter_map(|it| card(it)).collect_vec();
    // A container has device files for some cards only; a fresh boot has none until first use.
    let has_file = |(_, card): &(Address, Found)| under(root, &card.files[0]).exists();
    if cards.iter().any(has_file) {
        cards.retain(has_file);
    }
    cards
}

/// The devices of each card that NVML reaches, and why it does not reach another.
fn examine(root: &Path, nvml: &Nvml) -> (BTreeMap<Address, Vec<Found>>, Option<NvmlError>) {
    let reach = |index| {
        let device = nvml.device_by_index(index)?;
        Ok::<_, NvmlError>((address(device.pci_info()?), device.minor_number()?, device))
    };
    let (reached, errors): (Vec<_>, Vec<_>) = match nvml.device_count() {
        Ok(count) => (0..count).map(reach).partition_result(),
        Err(error) => (Vec::new(), vec![error]),
    };
    let numbers: BTreeMap<Address, u32> = reached.iter().map(|it| (it.0, it.1)).collect();
    let devices = |(at, number, device): &(Address, u32, Device)| {
        let mut card =
            whole(root, *at, *number, &device.name().unwrap_or_default(), device.uuid().ok());
        card.fault = fault(device);
        if device.mig_mode().is_ok_and(|mode| mode.current == 1) {
            return (*at, instances(root, nvml, device, card));
        }
        let links = (0..MOST_LINKS).map(|link| device.link_wrapper_for(link));
        let links = links.filter(|link| link.is_active().unwrap_or(false));
        let peers = links.filter_map(|link| numbers.get(&address(link.remote_pci_info().ok()?)));
        card.gpu.linked = peers.copied().collect();
        card.usage = usage(root, device);
        (*at, vec![card])
    };
    (reached.iter().map(devices).collect(), errors.into_iter().next())
}

fn instances(root: &Path, nvml: &Nvml, device: &Device, card: Found) -> Vec<Found> {
    let capability = |path: String| {
        let folder = format!("{DRIVER}/capabilities/gpu{}/mig/{path}", card.gpu.number);
        let text = fs::read_to_string(root.join(folder).join("access")).ok()?;
        Some(format!("/dev/nvidia-caps/nvidia-cap{}", field(&text, "DeviceFileMinor")?))
    };
    let instance = |index| {
        let instance = device.mig_device_by_index(index).ok()?;
        let (gi, ci) = instance_ids(nvml, &instance).ok()?;
        let own = [capability(format!("gi{gi}"))?, capability(format!("gi{gi}/ci{ci}"))?];
        let files = [&card.files[..], &own].concat();
        let kind = instance.name().ok().and_then(|name| kind(&name));
        Some(Found {
            gpu: Gpu { number: Gpu::number_of(&files)?, kind, ..card.gpu.clone() },
            files,
            uuid: instance.uuid().ok(),
            fault: card.fault.clone(),
            usage: usage(root, &instance),
        })
    };
    let found = (0..device.mig_device_count().unwrap_or(0)).filter_map(instance).collect_vec();
    if found.is_empty() {
        return vec![Found { fault: Some("it is in MIG mode without instances".into()), ..card }];
    }
    found
}

fn fault(device: &Device) -> Option<String> {
    use NvmlError::{GpuLost, InsufficientPower, IrqIssue, ResetRequired};
    match device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile) {
        Ok(count @ 1..) => Some(format!("uncorrected memory errors since its last reset: {count}")),
        ecc => [ecc.err(), device.utilization_rates().err()]
            .into_iter()
            .flatten()
            .find(|it| matches!(it, GpuLost | InsufficientPower | IrqIssue | ResetRequired))
            .map(|error| format!("NVML says: {error}")),
    }
}

fn usage(root: &Path, device: &Device) -> Option<GpuUse> {
    // The server of NVIDIA's multi-process service outlives the jobs that it serves.
    let is_service = |process: &ProcessInfo| {
        let name = fs::read_to_string(root.join(format!("proc/{}/comm", process.pid)));
        name.is_ok_and(|name| name.starts_with("nvidia-cuda-mps"))
    };
    let mut processes = device.running_compute_processes().ok()?;
    processes.retain(|process| !is_service(process));
    let sizes = processes.iter().map(|process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => bytes,
        UsedGpuMemory::Unavailable => 0,
    });
    Some(GpuUse {
        percent: device.utilization_rates().ok().map(|rates| rates.gpu),
        memory: Bytes(sizes.fold(0, u64::saturating_add)),
        processes: processes.iter().map(|process| process.pid).collect(),
    })
}
