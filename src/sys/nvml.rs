//! What nvml-wrapper does not wrap.
#![allow(unsafe_code)]

use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(nvml: &Nvml, device: &Device) -> Result<(u32, u32), NvmlError> {
    let id = |function| {
        let mut id = 0;
        let function: &unsafe extern "C" fn(_, *mut u32) -> _ = nvml_sym(function)?;
        // SAFETY: the handle lives as long as `device`, and the call writes one unsigned int.
        nvml_try(unsafe { function(device.handle(), &raw mut id) }).map(|()| id)
    };
    let library = nvml.lib();
    Ok((
        id(library.nvmlDeviceGetGpuInstanceId.as_ref())?,
        id(library.nvmlDeviceGetComputeInstanceId.as_ref())?,
    ))
}
