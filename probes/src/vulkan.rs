//! Vulkan: cards of any vendor that have a graphics driver.

use std::env;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use ash::{Entry, Instance, vk};

use crate::library::{Names, first_working};
use crate::record::{is_software_renderer, pci_address, uuid_text, vendor_name};
use crate::sysfs::entries;
use crate::{Findings, Library, Machine, Outcome, Pool, Record, Unavailable};

const NAMES: Names =
    Names { linux: &["libvulkan.so.1"], windows: &["vulkan-1.dll"], macos: &["libvulkan.1.dylib"] };
const MANIFEST_DIRS: [&str; 3] =
    ["etc/vulkan/icd.d", "usr/local/share/vulkan/icd.d", "usr/share/vulkan/icd.d"];

pub(crate) fn probe(machine: &Machine) -> Outcome {
    first_working(machine, &NAMES, &[], |_, path| through_loader(path))
}

/// The file of each driver that the loader would load. One bad driver takes all others down with
/// it, so after a crash each can be tried alone.
pub fn driver_manifests(machine: &Machine) -> Vec<PathBuf> {
    let places: Vec<PathBuf> =
        match env::var_os("VK_DRIVER_FILES").or_else(|| env::var_os("VK_ICD_FILENAMES")) {
            Some(chosen) => env::split_paths(&chosen).collect(),
            None => MANIFEST_DIRS.iter().map(|dir| machine.path(dir)).collect(),
        };
    let files =
        places.into_iter().flat_map(|place| if place.is_dir() { entries(&place) } else { vec![place] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect()
}

fn through_loader(path: &Path) -> Outcome {
    // SAFETY: the library is a Vulkan loader, and is never unloaded.
    let entry = unsafe { Entry::load_from(path) }.map_err(Unavailable::failed)?;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let mut settings = vk::InstanceCreateInfo::default().application_info(&application);
    // The loader hides MoltenVK unless it is asked for drivers that do not fully conform.
    let portability = [ash::khr::portability_enumeration::NAME.as_ptr()];
    if cfg!(target_os = "macos") {
        settings = settings
            .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR)
            .enabled_extension_names(&portability);
    }
    // SAFETY: all that `settings` points at is alive.
    let instance = unsafe { entry.create_instance(&settings, None) }.map_err(explain)?;
    // SAFETY: the instance is alive. It is never destroyed, which would only give drivers more to do.
    let devices = match unsafe { instance.enumerate_physical_devices() } {
        // The loader's answer when drivers are installed and none has a card.
        Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
        listed => listed.map_err(explain)?,
    };
    let mut findings = Findings::default();
    for (index, device) in (0..).zip(devices) {
        let (record, is_software) = read_device(&instance, index, device);
        findings.add(record, is_software);
    }
    Ok(findings)
}

/// The device, and whether it is a software renderer.
fn read_device(instance: &Instance, index: u32, device: vk::PhysicalDevice) -> (Record, bool) {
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

    let full_name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
    let wrapped_name =
        full_name.strip_prefix("Microsoft Direct3D12 (").and_then(|rest| rest.strip_suffix(')'));
    let integrated = properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
    let (total, free) = memory(instance, device, integrated);
    let record = Record {
        product_id: Some(properties.device_id).filter(|&id| id != 0),
        device_id: has_address
            .then(|| pci_address(pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function)),
        // The Direct3D layer makes up a UUID of its own.
        uuid: uuid_text(ids.device_uuid).filter(|_| wrapped_name.is_none()),
        luid: (ids.device_luid_valid != 0).then_some(ids.device_luid),
        translated: wrapped_name.is_some(),
        integrated,
        integrated_known: integrated || properties.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
        memory: Pool::new(total, supports(ash::ext::memory_budget::NAME).then_some(free)),
        ..Record::new(
            Library::Vulkan,
            index,
            wrapped_name.unwrap_or(&full_name),
            &vendor_name(properties.vendor_id),
        )
    };
    (record, properties.device_type == vk::PhysicalDeviceType::CPU || is_software_renderer(&full_name))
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

fn explain(error: vk::Result) -> Unavailable {
    match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => {
            Unavailable::Absent("no Vulkan 1.1 driver is installed".into())
        }
        other => Unavailable::failed(format!("Vulkan error {}: {other}", other.as_raw())),
    }
}
