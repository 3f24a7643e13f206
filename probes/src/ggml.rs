//! ggml: the devices that one llama.cpp or Ollama library folder really offers, in its own order.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use crate::device_api::{Status, output};
use crate::library::{Names, function, not_found, open};
use crate::record::{is_software_renderer, parse_pci_address, vendor_in};
use crate::sysfs::entries;
use crate::{AMD, Engine, Findings, Library, Machine, NVIDIA, Outcome, Pool, Record, Unavailable};

const BASE: Names = Names {
    linux: &["libggml-base.so", "libggml-base.so.0"],
    windows: &["ggml-base.dll"],
    macos: &["libggml-base.dylib"],
};
/// Ollama has none: its registry is inside its own binary.
const REGISTRY: Names =
    Names { linux: &["libggml.so", "libggml.so.0"], windows: &["ggml.dll"], macos: &["libggml.dylib"] };
const PLUG_INS: [(Library, Names); 3] = [
    (Library::Cuda, Names { linux: &["libggml-cuda.so"], windows: &["ggml-cuda.dll"], macos: &[] }),
    (Library::Rocm, Names { linux: &["libggml-hip.so"], windows: &["ggml-hip.dll"], macos: &[] }),
    (Library::Vulkan, Names { linux: &["libggml-vulkan.so"], windows: &["ggml-vulkan.dll"], macos: &[] }),
];

/// In old builds this meant an accelerator, which no GPU backend has.
const INTEGRATED_GPU: c_int = 2;
/// The places of three fields in `ggml_backend_dev_props`, counted in pointer-sized words.
const PROPS_TOTAL_MEMORY: usize = 3;
const PROPS_KIND: usize = 4;
const PROPS_DEVICE_ID: usize = 5;

type Backend = *mut c_void;
type Device = *mut c_void;

struct Api {
    backend_name: unsafe extern "C" fn(Backend) -> *const c_char,
    device_count: unsafe extern "C" fn(Backend) -> usize,
    device: unsafe extern "C" fn(Backend, usize) -> Device,
    description: unsafe extern "C" fn(Device) -> *const c_char,
    kind: unsafe extern "C" fn(Device) -> c_int,
    memory: unsafe extern "C" fn(Device, *mut usize, *mut usize),
    props: unsafe extern "C" fn(Device, *mut [usize; 128]),
}

pub(crate) fn probe(machine: &Machine) -> Outcome {
    let usual = machine.engine_dirs.iter().filter(|_| machine.sysroot.is_none());
    let base = BASE.files_in(machine.lib_dirs.iter().chain(usual)).next();
    let base = base.ok_or_else(|| not_found(machine, "a llama.cpp or Ollama library"))?;
    let folder = base.parent().unwrap_or(&base).to_owned();
    let api = Api::bind(must_open(&base)?)?;

    let mut findings = Findings::default();
    let mut answered = Vec::new();
    for backend in registered_backends(&folder)? {
        answered.extend(api.list(backend, &mut findings));
    }
    // The registry is silent about a plug-in that fails to load, and does not look in the subfolders
    // where Ollama keeps one for each version. Newer versions sort last.
    let folders: Vec<PathBuf> =
        [folder.clone()].into_iter().chain(entries(&folder).into_iter().rev()).collect();
    let mut cuda_majors = Vec::new();
    for (library, names) in &PLUG_INS {
        for path in names.files_in(&folders) {
            if answered.contains(library) {
                break;
            }
            match must_open(&path) {
                Ok(plug_in) => {
                    cuda_majors.extend(cuda_major(plug_in));
                    answered
                        .extend(start_plug_in(plug_in).and_then(|backend| api.list(backend, &mut findings)));
                }
                Err(Unavailable::Absent(why) | Unavailable::Failed(why, _)) => {
                    findings.remarks.push(format!("its {library} backend does not load: {why}"));
                }
            }
        }
    }
    findings.remarks.insert(0, format!("in {}", folder.display()));
    findings.engine = Some(Engine { folder, cuda_major: cuda_majors.into_iter().min() });
    Ok(findings)
}

fn must_open(path: &Path) -> Result<&'static libloading::Library, Unavailable> {
    open(path)?.ok_or_else(|| Unavailable::failed(format!("{} is gone", path.display())))
}

/// Those that are linked in, and the plug-ins that llama.cpp would load.
fn registered_backends(folder: &PathBuf) -> Result<Vec<Backend>, Unavailable> {
    let Some(path) = REGISTRY.files_in([folder]).next() else { return Ok(Vec::new()) };
    let registry = must_open(&path)?;
    let folder = CString::new(folder.as_os_str().as_encoded_bytes()).map_err(Unavailable::failed)?;
    // SAFETY: the types are the signatures in ggml-backend.h, and each index is under the count.
    unsafe {
        function::<unsafe extern "C" fn(*const c_char)>(registry, "ggml_backend_load_all_from_path")?(
            folder.as_ptr(),
        );
        let count = function::<unsafe extern "C" fn() -> usize>(registry, "ggml_backend_reg_count")?;
        let backend = function::<unsafe extern "C" fn(usize) -> Backend>(registry, "ggml_backend_reg_get")?;
        Ok((0..count()).map(|index| backend(index)).collect())
    }
}

/// A backend that is linked in has no such entry point.
fn start_plug_in(plug_in: &'static libloading::Library) -> Option<Backend> {
    // SAFETY: the type is the signature in ggml-backend-impl.h.
    let backend =
        unsafe { function::<unsafe extern "C" fn() -> Backend>(plug_in, "ggml_backend_init").ok()?() };
    (!backend.is_null()).then_some(backend)
}

/// From the CUDA runtime that the plug-in is linked to.
fn cuda_major(plug_in: &'static libloading::Library) -> Option<u32> {
    type GetVersion = unsafe extern "system" fn(*mut c_int) -> Status;
    // SAFETY: the type is the signature in cuda_runtime_api.h.
    let get = unsafe { function::<GetVersion>(plug_in, "cudaRuntimeGetVersion") }.ok()?;
    // SAFETY: the call writes one int, and needs no driver.
    let version = output(|version| unsafe { get(version) }).ok()?;
    (version / 1000).try_into().ok()
}

impl Api {
    fn bind(base: &'static libloading::Library) -> Result<Self, Unavailable> {
        // SAFETY: each field's type is the signature in ggml-backend.h.
        unsafe {
            Ok(Self {
                backend_name: function(base, "ggml_backend_reg_name")?,
                device_count: function(base, "ggml_backend_reg_dev_count")?,
                device: function(base, "ggml_backend_reg_dev_get")?,
                description: function(base, "ggml_backend_dev_description")?,
                kind: function(base, "ggml_backend_dev_type")?,
                memory: function(base, "ggml_backend_dev_memory")?,
                props: function(base, "ggml_backend_dev_get_props")?,
            })
        }
    }

    /// Adds a backend's GPUs to `findings`, and returns its library if it had any.
    fn list(&self, backend: Backend, findings: &mut Findings) -> Option<Library> {
        // SAFETY: the backend came from ggml, which keeps its name alive.
        let (name, count) = unsafe { (text((self.backend_name)(backend)), (self.device_count)(backend)) };
        let Some(library) = Library::named(&name) else {
            if count > 0 && !["CPU", "BLAS"].contains(&name.as_str()) {
                findings.remarks.push(format!("its {name} devices are not listed"));
            }
            return None;
        };
        for index in 0..count {
            // SAFETY: the index is under the count.
            let record = self.read(library, index as u32, unsafe { (self.device)(backend, index) });
            let is_software = is_software_renderer(&record.name);
            findings.add(record, is_software);
        }
        (count > 0).then_some(library)
    }

    fn read(&self, library: Library, index: u32, device: Device) -> Record {
        // SAFETY: the device came from ggml, which keeps its description alive.
        let (name, kind) = unsafe { (text((self.description)(device)), (self.kind)(device)) };
        let vendor = match library {
            Library::Cuda => NVIDIA,
            Library::Rocm => AMD,
            _ => vendor_in(&name),
        };
        // Under CUDA and ROCm, asking for memory or properties creates a context on the card.
        let creates_context = matches!(library, Library::Cuda | Library::Rocm);
        let (memory, device_id) =
            if creates_context { (None, None) } else { self.memory_and_address(device) };
        Record {
            index_matches_backend: true,
            // Old builds call every GPU discrete.
            integrated: kind == INTEGRATED_GPU,
            integrated_known: kind == INTEGRATED_GPU,
            memory,
            device_id,
            ..Record::new(library, index, &name, vendor)
        }
    }

    fn memory_and_address(&self, device: Device) -> (Option<Pool>, Option<String>) {
        let (mut free, mut total, mut props) = (0, 0, [0; 128]);
        // SAFETY: the first call writes two sizes. The structure that the second fills keeps growing,
        // and is far smaller than the buffer.
        unsafe {
            (self.memory)(device, &raw mut free, &raw mut total);
            (self.props)(device, &raw mut props);
        }
        // Ollama's fork and old builds have other fields there.
        let is_known_layout = props[PROPS_TOTAL_MEMORY] == total && props[PROPS_KIND] < 16;
        let address = is_known_layout.then(|| {
            // SAFETY: in this layout the word is null or points at text that ggml keeps alive.
            unsafe { text(std::ptr::with_exposed_provenance(props[PROPS_DEVICE_ID])) }
        });
        // ggml calls all memory free when it cannot tell.
        let free = Some(free as u64).filter(|_| free != total);
        (Pool::new(total as u64, free), address.as_deref().and_then(parse_pci_address))
    }
}

/// # Safety
/// `pointer` must be null or point at text that ends in a zero.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
