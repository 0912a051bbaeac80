//! Makes the real driver pass for another, by replacing some of its functions.

/// Each entry replaces the Vulkan function of its name, and has that as `real`. Defines `loader`, which
/// opens the disguised driver. The spy watches it too.
macro_rules! disguises {
    ($($name:literal |$real:ident, $($argument:ident: $ty:ty),+| -> $result:ty $body:block)+) => {
        static REAL: Mutex<BTreeMap<&CStr, usize>> = Mutex::new(BTreeMap::new());

        fn disguise(name: &CStr, found: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
            $(if name == $name {
                type Function = unsafe extern "system" fn($($ty),+) -> $result;
                unsafe extern "system" fn function($($argument: $ty),+) -> $result {
                    let address = REAL.lock()[$name];
                    // SAFETY: the signature is Vulkan's, and the arguments are the caller's.
                    unsafe {
                        let $real = std::mem::transmute::<usize, Function>(address);
                        $body
                    }
                }
                REAL.lock().insert($name, found? as usize);
                // SAFETY: the caller turns it back into the type that goes with the name.
                return unsafe { std::mem::transmute::<Function, vk::PFN_vkVoidFunction>(function) };
            })+
            found
        }

        fn loader() -> Option<ash::Entry> {
            unsafe extern "system" fn lookup(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
                // SAFETY: the arguments are the caller's.
                unsafe { disguise(CStr::from_ptr(name), super::spy::instance_lookup(instance, name)) }
            }
            super::spy::loader("vk");
            // SAFETY: the function behaves as `vkGetInstanceProcAddr` does.
            Some(unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: lookup }) })
        }
    };
}

pub(super) use disguises;
