//! Vulkan: cards of any vendor that have a graphics driver.

use std::ffi::CStr;
use std::path::PathBuf;

use ash::{Entry, Instance, vk};

use crate::record::{NVIDIA, pci_address, uuid_text};
use crate::{Findings, Library, Outcome, Record, Unavailable, library};

pub(crate) fn probe(lib_dirs: &[PathBuf]) -> Outcome {
    let driver = library::open("libvulkan.so.1", lib_dirs)?;
    // SAFETY: the library is a Vulkan loader, and `entry` outlives every call through it.
    let entry =
        unsafe { Entry::load_from(&driver.path) }.map_err(|error| Unavailable::Failed(error.to_string()))?;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let settings = vk::InstanceCreateInfo::default().application_info(&application);
    // SAFETY: `settings` points only at `application`, which is alive.
    let instance = unsafe { entry.create_instance(&settings, None) }.map_err(explain)?;
    let findings = list_devices(&instance);
    // SAFETY: nothing made from the instance is kept.
    unsafe { instance.destroy_instance(None) };
    findings
}

fn list_devices(instance: &Instance) -> Outcome {
    // SAFETY: the instance is alive.
    let devices = match unsafe { instance.enumerate_physical_devices() } {
        // The loader's answer when drivers are installed and none has a card.
        Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
        listed => listed.map_err(explain)?,
    };
    Ok(Findings::from_devices((0..).zip(devices).map(|(index, device)| read_device(instance, index, device))))
}

fn read_device(instance: &Instance, index: u32, device: vk::PhysicalDevice) -> Result<Record, String> {
    // SAFETY: the device came from this instance.
    let extensions = unsafe { instance.enumerate_device_extension_properties(device) }.unwrap_or_default();
    let supports = |name: &CStr| extensions.iter().any(|found| found.extension_name_as_c_str() == Ok(name));
    let has_address = supports(ash::ext::pci_bus_info::NAME);

    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut pci = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    let mut query = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    if has_address {
        query = query.push_next(&mut pci);
    }
    // SAFETY: the chain holds only structures that the device supports.
    unsafe { instance.get_physical_device_properties2(device, &mut query) };
    let properties = query.properties;

    let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned();
    if properties.device_type == vk::PhysicalDeviceType::CPU {
        return Err(format!("{name} is a software renderer"));
    }
    let integrated = properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
    let (total, free) = memory(instance, device, integrated);
    Ok(Record {
        device_id: has_address
            .then(|| pci_address(pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function)),
        uuid: uuid_text(ids.device_uuid),
        integrated: Some(integrated),
        total_memory: Some(total),
        free_memory: supports(ash::ext::memory_budget::NAME).then_some(free),
        ..Record::new(Library::Vulkan, index, name, &vendor(properties.vendor_id))
    })
}

/// Total and free bytes. An integrated GPU may use every heap; a discrete one, only its own.
fn memory(instance: &Instance, device: vk::PhysicalDevice, integrated: bool) -> (u64, u64) {
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut query = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    // SAFETY: the device came from this instance, and drivers skip structures that they do not know.
    unsafe { instance.get_physical_device_memory_properties2(device, &mut query) };
    let properties = query.memory_properties;
    let heaps = properties.memory_heaps_as_slice().iter().enumerate();
    heaps.filter(|(_, heap)| integrated || heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL)).fold(
        (0, 0),
        |(total, free), (index, heap)| {
            (total + heap.size, free + budget.heap_budget[index].saturating_sub(budget.heap_usage[index]))
        },
    )
}

fn vendor(id: u32) -> String {
    match id {
        0x10de => NVIDIA.into(),
        0x1002 => "AMD".into(),
        0x8086 => "Intel".into(),
        0x106b => "Apple".into(),
        0x13b5 => "Arm".into(),
        0x5143 => "Qualcomm".into(),
        other => format!("{other:#06x}"),
    }
}

fn explain(error: vk::Result) -> Unavailable {
    match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => {
            Unavailable::Absent("no Vulkan 1.1 driver is installed".into())
        }
        other => Unavailable::Failed(format!("Vulkan error {}: {other}", other.as_raw())),
    }
}
