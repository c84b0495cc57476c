//! The compute modes of NVIDIA's cards.

use std::collections::BTreeMap;

use anyhow::Context;
use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::{Device, Nvml};

use crate::model::{GpuMode, Numbers};

/// By device number.
pub type Modes = BTreeMap<u32, GpuMode>;

fn device(nvml: &Nvml, number: u32) -> anyhow::Result<Device<'_>> {
    let mut devices =
        (0..nvml.device_count()?).filter_map(|index| nvml.device_by_index(index).ok());
    let found = devices.find(|device| device.minor_number().is_ok_and(|minor| minor == number));
    found.with_context(|| format!("NVML does not reach GPU {number} as a whole card"))
}

pub fn read(nvml: &Nvml, numbers: &Numbers) -> anyhow::Result<Modes> {
    let mode = |number| {
        Ok(match device(nvml, number)?.compute_mode()? {
            ComputeMode::Default => (number, GpuMode::Shared),
            ComputeMode::Prohibited => (number, GpuMode::Prohibited),
            _ => (number, GpuMode::ExclusiveProcess),
        })
    };
    numbers.iter().map(mode).collect()
}

/// Tries each, whatever becomes of the others.
pub fn set(nvml: &Nvml, modes: &Modes) -> anyhow::Result<()> {
    let results = modes.iter().map(|(number, mode)| {
        let mode = match mode {
            GpuMode::Shared => ComputeMode::Default,
            GpuMode::Prohibited => ComputeMode::Prohibited,
            GpuMode::ExclusiveProcess => ComputeMode::ExclusiveProcess,
        };
        device(nvml, *number)?.set_compute_mode(mode).with_context(|| format!("GPU {number}"))
    });
    results.fold(Ok(()), Result::and)
}
