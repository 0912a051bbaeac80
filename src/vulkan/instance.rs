//! Opens the Vulkan loader at run time and lists its devices.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use ash::{khr, vk};
use parking_lot::{Mutex, MutexGuard};

use super::enumerate::enumerate;
use super::result::Translate;
use super::{Adapter, DeviceKind};
use crate::error::{Code, Error, Result, error};
use crate::os::{self, INSTALL_DRIVER, INSTALL_LOADER, Process};

/// The process that first opened Vulkan. A forked child stays away from the locks below, which may be held.
static OWNER: LazyLock<Process> = LazyLock::new(Process::current);

/// An instance that has a GPU is never destroyed, and serves every client: NVIDIA's driver is reported to compute
/// wrong results after a dozen instances came and went (github.com/Genesis-Embodied-AI/quadrants/pull/465).
/// A CPU driver's holds threads, so it is let go.
static KEPT: Mutex<Option<Arc<Instance>>> = Mutex::new(None);

/// Held to create or destroy an instance or a device. Vulkan allows that on many threads at once, but
/// the loader and NVIDIA's driver are reported to crash on it (github.com/KhronosGroup/Vulkan-Loader/issues/200,
/// github.com/kvark/blade/issues/336).
pub(super) fn lifecycle_lock() -> Option<MutexGuard<'static, ()>> {
    static LOCK: Mutex<()> = Mutex::new(());
    OWNER.is_current().then(|| LOCK.lock())
}

/// Every physical device, or why it cannot be used. There is at least one. They come from the system's
/// loader unless another is given.
pub fn adapters(loader: Option<ash::Entry>) -> Result<Vec<Result<Adapter>>> {
    if let Some(loader) = loader {
        return Instance::new(loader)?.adapters();
    }
    if !OWNER.is_current() {
        return first_with_a_device(&os::vulkan_loaders()).map(|(_, adapters)| adapters);
    }
    let mut kept = KEPT.lock();
    if let Some(instance) = &*kept {
        return instance.adapters();
    }
    let (instance, adapters) = first_with_a_device(&os::vulkan_loaders())?;
    if adapters.iter().flatten().any(|adapter| adapter.kind != DeviceKind::Cpu) {
        *kept = Some(instance);
    }
    Ok(adapters)
}

pub struct Instance {
    pub(super) raw: ash::Instance,
    pub(super) entry: ash::Entry,
    is_ours: bool,
}

impl Instance {
    fn new(entry: ash::Entry) -> Result<Arc<Self>> {
        let _alone = lifecycle_lock();
        let list = entry.fp_v1_0().enumerate_instance_extension_properties;
        // SAFETY: the loader is open, and there is room for `count` items.
        let offered = enumerate(|count, to| unsafe { list(std::ptr::null(), count, to) })
            .of("vkEnumerateInstanceExtensionProperties")
            .map_err(advise)?;

        // Devices of 1.2 still work. Only kernels with `matrix_operations` need more.
        let application =
            vk::ApplicationInfo::default().engine_name(c"vkpjrt").api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let portability = [khr::portability_enumeration::NAME.as_ptr()];
        if offered
            .iter()
            .any(|offer| offer.extension_name_as_c_str() == Ok(khr::portability_enumeration::NAME))
        {
            info = info
                .enabled_extension_names(&portability)
                .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        // SAFETY: `info` points only to locals, and asks only for what is offered.
        let raw = unsafe { entry.create_instance(&info, None) }.of("vkCreateInstance").map_err(advise)?;
        Ok(Arc::new(Self { raw, entry, is_ours: true }))
    }

    /// # Safety
    /// The instance was made through `entry`, and outlives the result.
    pub(super) unsafe fn adopt(entry: ash::Entry, instance: vk::Instance) -> Arc<Self> {
        // SAFETY: the caller's promise.
        let raw = unsafe { ash::Instance::load(entry.static_fn(), instance) };
        Arc::new(Self { raw, entry, is_ours: false })
    }

    fn adapters(self: &Arc<Self>) -> Result<Vec<Result<Adapter>>> {
        let _alone = lifecycle_lock();
        let list = self.raw.fp_v1_0().enumerate_physical_devices;
        // SAFETY: the instance is alive, and there is room for `count` items.
        let devices = enumerate(|count, to| unsafe { list(self.raw.handle(), count, to) })
            .of("vkEnumeratePhysicalDevices")
            .map_err(advise)?;
        if devices.is_empty() {
            return Err(advise(error!(Unavailable, "no driver has a device")));
        }
        Ok(devices.into_iter().map(|device| Adapter::describe(self, device, None)).collect())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.is_ours {
            let _alone = lifecycle_lock();
            // SAFETY: every child holds the instance, so none is left.
            unsafe { self.raw.destroy_instance(None) };
        }
    }
}

/// If none has a device, the error is that of the first loader that opens.
fn first_with_a_device(loaders: &[PathBuf]) -> Result<(Arc<Instance>, Vec<Result<Adapter>>)> {
    let (mut missing, mut failure) = (None, None);
    for path in loaders {
        let alone = lifecycle_lock();
        // SAFETY: the entry keeps the library open for as long as its functions can be called.
        let opened = unsafe { ash::Entry::load_from(path) };
        drop(alone);
        match opened.map(|entry| Instance::new(entry).and_then(|it| Ok((it.clone(), it.adapters()?)))) {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(cause)) => _ = failure.get_or_insert(cause),
            Err(cause) => _ = missing.get_or_insert_with(|| cause.to_string()),
        }
    }
    Err(failure.unwrap_or_else(|| {
        let cause = missing.unwrap_or_default();
        error!(Unavailable, "the Vulkan loader is missing ({cause}): {INSTALL_LOADER} {INSTALL_DRIVER}")
    }))
}

fn advise(cause: Error) -> Error {
    match cause.code {
        Code::Unavailable => error!(Unavailable, "no Vulkan device was found: {cause}; {INSTALL_DRIVER}"),
        _ => cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loaders_that_are_missing_are_passed_over() {
        let absent = vec![PathBuf::from("absent/first"), PathBuf::from("absent/second")];
        let message = first_with_a_device(&absent).err().unwrap().message;
        assert!(message.contains("loader is missing") && message.ends_with(INSTALL_DRIVER), "{message}");
        assert!(!first_with_a_device(&[absent, os::vulkan_loaders()].concat()).unwrap().1.is_empty());
    }
}
