// vkpjrt compiles StableHLO to SPIR-V and runs it on any Vulkan device.
// SPDX-License-Identifier: Apache-2.0
// Generated from src/capi by cbindgen: do not edit.
//
// These rules hold for every function, unless its comment says otherwise.
//
// Errors     A function that returns `vkpjrt_error *` returns NULL on success, and only then writes
//            its outputs. You free the error. The other functions cannot fail: they return zero,
//            false or NULL for a NULL handle or an index out of range.
// Ownership  A handle written to an output is yours. Pass it to its `_free` function, which also
//            accepts NULL. Handles may be freed in any order: each keeps alive what it needs.
//            A `const` pointer that you get from a handle is valid until you free that handle.
// Arguments  They are only read during the call. Strings end with a null byte. An array may be NULL
//            when it is empty. `options` may be NULL for the defaults. On Windows, paths are UTF-8.
// Structs    Where the first member is `struct_size`, zero the struct and set that to its sizeof.
//            Later releases may add members, whose zero is their default.
// Enums      Later releases may add values.
// Threads    Any thread may use any handle at any time, until one of them frees it. The child
//            of a `fork` cannot use its parent's handles.
// Callbacks  They may run on any thread. They must return, and must not call this library.

#ifndef VKPJRT_H
#define VKPJRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Grows by one with each release that adds to this header. Nothing is ever changed or removed.
#define VKPJRT_API_VERSION 2

// In an executable's types, a size that is known only at run time.
#define VKPJRT_UNKNOWN_SIZE -1

enum vkpjrt_code
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // The code of a NULL error.
    VKPJRT_CODE_OK = 0,
    VKPJRT_CODE_CANCELLED = 1,
    VKPJRT_CODE_UNKNOWN = 2,
    VKPJRT_CODE_INVALID_ARGUMENT = 3,
    VKPJRT_CODE_NOT_FOUND = 5,
    VKPJRT_CODE_PERMISSION_DENIED = 7,
    // Out of memory, or of disk space.
    VKPJRT_CODE_RESOURCE_EXHAUSTED = 8,
    VKPJRT_CODE_FAILED_PRECONDITION = 9,
    // The devices of one run did not reach the same collectives.
    VKPJRT_CODE_ABORTED = 10,
    // The request is valid, but vkpjrt or this device cannot do it.
    VKPJRT_CODE_UNIMPLEMENTED = 12,
    // A bug in vkpjrt or in the driver.
    VKPJRT_CODE_INTERNAL = 13,
    // There is no device, or it was lost.
    VKPJRT_CODE_UNAVAILABLE = 14,
    // A file or a blob is damaged.
    VKPJRT_CODE_DATA_LOSS = 15,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_code;
#endif // __cplusplus

enum vkpjrt_log_level
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    VKPJRT_LOG_LEVEL_WARNING = 1,
    VKPJRT_LOG_LEVEL_INFO = 2,
    VKPJRT_LOG_LEVEL_DEBUG = 3,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_log_level;
#endif // __cplusplus

enum vkpjrt_kind
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    VKPJRT_KIND_OTHER = 0,
    VKPJRT_KIND_INTEGRATED_GPU = 1,
    VKPJRT_KIND_DISCRETE_GPU = 2,
    VKPJRT_KIND_VIRTUAL_GPU = 3,
    VKPJRT_KIND_CPU = 4,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_kind;
#endif // __cplusplus

// Where on its device a buffer lives.
enum vkpjrt_memory
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    VKPJRT_MEMORY_DEVICE = 0,
    VKPJRT_MEMORY_PINNED_HOST = 1,
    VKPJRT_MEMORY_UNPINNED_HOST = 2,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_memory;
#endif // __cplusplus

// Whose memory a buffer uses.
enum vkpjrt_backing
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    VKPJRT_BACKING_OWNED = 0,
    // The mapped or borrowed memory itself.
    VKPJRT_BACKING_IMPORTED = 1,
    // A copy of mapped or borrowed memory that the device could not use in place.
    VKPJRT_BACKING_COPIED = 2,
    // Part of your VkBuffer.
    VKPJRT_BACKING_VULKAN = 3,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_backing;
#endif // __cplusplus

// An element narrower than a byte takes a whole one, and sits in its low bits. A BOOL is 0 or 1.
enum vkpjrt_element
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    VKPJRT_ELEMENT_BOOL = 1,
    VKPJRT_ELEMENT_I8 = 2,
    VKPJRT_ELEMENT_I16 = 3,
    VKPJRT_ELEMENT_I32 = 4,
    VKPJRT_ELEMENT_I64 = 5,
    VKPJRT_ELEMENT_U8 = 6,
    VKPJRT_ELEMENT_U16 = 7,
    VKPJRT_ELEMENT_U32 = 8,
    VKPJRT_ELEMENT_U64 = 9,
    VKPJRT_ELEMENT_F16 = 10,
    VKPJRT_ELEMENT_F32 = 11,
    VKPJRT_ELEMENT_F64 = 12,
    VKPJRT_ELEMENT_BF16 = 13,
    VKPJRT_ELEMENT_C64 = 14,
    VKPJRT_ELEMENT_C128 = 15,
    VKPJRT_ELEMENT_F8E5M2 = 16,
    VKPJRT_ELEMENT_F8E4M3FN = 17,
    VKPJRT_ELEMENT_F8E4M3B11FNUZ = 18,
    VKPJRT_ELEMENT_F8E5M2FNUZ = 19,
    VKPJRT_ELEMENT_F8E4M3FNUZ = 20,
    VKPJRT_ELEMENT_I4 = 21,
    VKPJRT_ELEMENT_U4 = 22,
    VKPJRT_ELEMENT_TOKEN = 23,
    VKPJRT_ELEMENT_I2 = 24,
    VKPJRT_ELEMENT_U2 = 25,
    VKPJRT_ELEMENT_F8E4M3 = 26,
    VKPJRT_ELEMENT_F8E3M4 = 27,
    VKPJRT_ELEMENT_F8E8M0FNU = 28,
    VKPJRT_ELEMENT_F4E2M1FN = 29,
    VKPJRT_ELEMENT_F6E2M3FN = 32,
    VKPJRT_ELEMENT_F6E3M2FN = 33,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_element;
#endif // __cplusplus

// Bits of a mask. Every element type but F64 and C128 works on every device.
enum vkpjrt_feature
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // The host can map the device's memory.
    VKPJRT_FEATURE_UNIFIED_MEMORY = 1,
    // Programs may compute in F64 and C128.
    VKPJRT_FEATURE_FLOAT64 = 2,
    // There is hardware for products of F16 matrices.
    VKPJRT_FEATURE_MATRIX_F16 = 4,
    // There is hardware for products of I8 matrices.
    VKPJRT_FEATURE_MATRIX_I8 = 8,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_feature;
#endif // __cplusplus

// Bits of a mask: what a blob holds beside its program.
enum vkpjrt_part
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // Large constants and bound weights, stored so that they can be mapped. Valid everywhere.
    VKPJRT_PART_TENSORS = 1,
    // Compiled kernels. Valid for the same build of the library and the same kind of device.
    VKPJRT_PART_PROGRAM_CACHE = 2,
};
#ifndef __cplusplus
typedef uint32_t vkpjrt_part;
#endif // __cplusplus

// A serialized executable.
typedef struct vkpjrt_blob vkpjrt_blob;

// A tensor in one memory of one device. It never moves, and its value changes only if you
// write it, or name it as an output. Donation ends it.
typedef struct vkpjrt_buffer vkpjrt_buffer;

// A connection to Vulkan, with its devices, threads and caches.
typedef struct vkpjrt_client vkpjrt_client;

// A Vulkan device. It is never freed: it lives while its client, or a buffer or executable on it, does.
typedef struct vkpjrt_device vkpjrt_device;

// A compiled program, loaded on one device.
typedef struct vkpjrt_executable vkpjrt_executable;

// Why a call failed.
typedef struct vkpjrt_error vkpjrt_error;

// A model's weights, mapped read-only. Their files must not change while anything made from them lives.
typedef struct vkpjrt_weights vkpjrt_weights;

// A setting such as {"cache_dir", "/var/cache/app"}. It overrides its VKPJRT_* variable.
typedef struct {
    const char *name;
    const char *value;
} vkpjrt_setting;

// Your VkDevice, and the one queue that vkpjrt submits to. Destroy it only after the client, its
// buffers and its executables have all been freed.
typedef struct {
    size_t struct_size;
    // vkGetInstanceProcAddr. vkpjrt reaches Vulkan through it alone.
    void (*get_instance_proc_addr)(void);
    void *instance;
    // The apiVersion that the instance was created with: 1.2 or later.
    uint32_t api_version;
    void *physical_device;
    void *device;
    // The VkDeviceCreateInfo that the device was created with. Kernels use only what it enables,
    // which must include bufferDeviceAddress and timelineSemaphore.
    const void *create_info;
    // A family that can compute.
    uint32_t queue_family;
    uint32_t queue_index;
    // Set both if anything else uses that queue. vkpjrt then holds the lock for each use, on any
    // thread. Do not call vkpjrt while you hold it.
    void (*lock_queue)(void *queue_data);
    void (*unlock_queue)(void *queue_data);
    void *queue_data;
} vkpjrt_vulkan_device;

typedef struct {
    size_t struct_size;
    const vkpjrt_setting *settings;
    size_t setting_count;
    // Called on any thread, until the client and everything made from it are freed.
    void (*log)(void *log_data, vkpjrt_log_level level, const char *message);
    void *log_data;
    // Makes this the client's one device, whatever the setting `devices` says.
    const vkpjrt_vulkan_device *vulkan;
} vkpjrt_client_options;

// Fixes a parameter of the program to a tensor of a weights file.
typedef struct {
    size_t parameter;
    const char *name;
} vkpjrt_binding;

// Is told the fraction of the work that is done. It never falls, and is 1 at the end. Return true to go
// on, or false to make the call fail with VKPJRT_CODE_CANCELLED. No two calls overlap.
typedef bool (*vkpjrt_progress)(void *progress_data, double fraction);

typedef struct {
    size_t struct_size;
    const vkpjrt_weights *weights;
    // A bound parameter is no longer a parameter of the executable; the others keep their order.
    const vkpjrt_binding *bindings;
    size_t binding_count;
    // Also binds each parameter whose name matches a tensor of `weights`, as `params['norm']['bias']`
    // matches "norm.bias".
    bool bind_by_name;
    // The function to compile. NULL is "main", or the only public one.
    const char *entry;
    vkpjrt_progress progress;
    void *progress_data;
} vkpjrt_compile_options;

typedef struct {
    size_t struct_size;
    // Does not read the weights to compare them with their digests.
    bool skip_weight_check;
    // Compiles the program again. Digests detect damage but not forgery, so set this for a blob
    // that you do not trust. The weights are then always checked.
    bool ignore_program_cache;
    // The bound weights, for a blob that was saved without VKPJRT_PART_TENSORS. If the blob holds
    // its own, these must be equal to them.
    const vkpjrt_weights *weights;
    // The function to load. NULL is "main", or the only one.
    const char *entry;
    vkpjrt_progress progress;
    void *progress_data;
} vkpjrt_load_options;

// A tensor's type. Its elements are dense, row-major and little-endian.
typedef struct {
    vkpjrt_element element;
    size_t rank;
    const int64_t *dims;
} vkpjrt_type;

typedef struct {
    size_t struct_size;
    vkpjrt_progress progress;
    void *progress_data;
} vkpjrt_specialize_options;

typedef struct {
    size_t struct_size;
    uint64_t bytes_in_use;
    uint64_t peak_bytes_in_use;
    // Free, and kept for reuse.
    uint64_t bytes_pooled;
    uint64_t bytes_limit;
} vkpjrt_memory_statistics;

// Where a tensor lies in a VkBuffer that is bound to memory.
typedef struct {
    size_t struct_size;
    uint64_t buffer;
    // The size that it was created with.
    uint64_t size;
    // The usage that it was created with, which must include SHADER_DEVICE_ADDRESS, TRANSFER_SRC,
    // TRANSFER_DST and UNIFORM_TEXEL_BUFFER.
    uint32_t usage;
    // A multiple of 16. The tensor takes its bytes from here, rounded up to a multiple of 16.
    uint64_t offset;
} vkpjrt_vulkan_buffer;

// What an executable reused, from its blob or from a cache.
typedef struct {
    size_t struct_size;
    bool used_tensors;
    // vkpjrt's compiler did not run.
    bool used_plan;
    // The driver was given a pipeline cache.
    bool used_driver_cache;
    // A line for each of the three, which says why it was not used.
    const char *text;
} vkpjrt_load_report;

// Counted together for all of a client's executables that have the same fingerprint.
typedef struct {
    size_t struct_size;
    // Ever: those in flight plus those done.
    uint64_t runs_queued;
    uint64_t runs_in_flight;
    // Failed runs count too.
    uint64_t runs_done;
    uint64_t device_nanoseconds;
} vkpjrt_run_statistics;

// A value of a timeline VkSemaphore.
typedef struct {
    uint64_t semaphore;
    uint64_t value;
} vkpjrt_semaphore_value;

typedef struct {
    size_t struct_size;
    // The indices of arguments that must stay valid even though the program donates them.
    const size_t *keep;
    size_t keep_count;
    // For each result, the buffer to write it to, or NULL for a new one. Earlier work still sees
    // the old content. An output may also be an argument, but not mapped or borrowed.
    vkpjrt_buffer *const *outputs;
    // Zero, or the number of results.
    size_t output_count;
    // The device waits for these before it starts the run. Semaphores must live until it has ended.
    const vkpjrt_semaphore_value *waits;
    size_t wait_count;
    // The device signals these when the run has ended, even if it failed or was cancelled. With
    // `lock_queue`, the call returns only once they are in the queue, where you may wait for them.
    const vkpjrt_semaphore_value *signals;
    size_t signal_count;
} vkpjrt_execute_options;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's release, such as "0.1.0".
const char *vkpjrt_version(void);

// The VKPJRT_API_VERSION that the library was built with.
uint32_t vkpjrt_api_version(void);

vkpjrt_code vkpjrt_error_code(const vkpjrt_error *error);

// Names the cause, for people to read. Its wording may change between releases.
const char *vkpjrt_error_message(const vkpjrt_error *error);

void vkpjrt_error_free(vkpjrt_error *error);

// Fails with VKPJRT_CODE_UNAVAILABLE when there is no usable Vulkan device, and with
// VKPJRT_CODE_NOT_FOUND when none matches the setting `devices`.
vkpjrt_error *vkpjrt_client_create(const vkpjrt_client_options *options, vkpjrt_client **client);

// At least one. When there is a GPU, drivers that run on the CPU are left out unless a setting asks.
size_t vkpjrt_client_device_count(const vkpjrt_client *client);

// The best device comes first.
const vkpjrt_device *vkpjrt_client_device(const vkpjrt_client *client, size_t index);

// Freeing the last of a client, its buffers and its executables waits for copies to other clients,
// and for runs that use your Vulkan objects. It cancels the other runs, and waits for the device.
void vkpjrt_client_free(vkpjrt_client *client);

// Compiles StableHLO, as text or as bytecode, for one of the client's devices.
vkpjrt_error *vkpjrt_client_compile(const vkpjrt_client *client,
                                    const vkpjrt_device *device,
                                    const void *source,
                                    size_t size,
                                    const vkpjrt_compile_options *options,
                                    vkpjrt_executable **executable);

// Loads a blob from any device and any earlier release. A program cache that does not suit this
// device is rebuilt; damage to the program or to the weights is VKPJRT_CODE_DATA_LOSS.
vkpjrt_error *vkpjrt_client_deserialize(const vkpjrt_client *client,
                                        const vkpjrt_device *device,
                                        const vkpjrt_blob *blob,
                                        const vkpjrt_load_options *options,
                                        vkpjrt_executable **executable);

// Compiles an executable with unknown sizes for arguments of these types, one for each parameter.
// `specialized` takes just those, knows the types of its results, and shares the weights and the
// fingerprint. `executable` also keeps it among its most recent sizes, so you may free it at once.
// Sizes that break one of the program's constraints are VKPJRT_CODE_INVALID_ARGUMENT.
vkpjrt_error *vkpjrt_executable_specialize(const vkpjrt_executable *executable,
                                           const vkpjrt_type *types,
                                           size_t type_count,
                                           const vkpjrt_specialize_options *options,
                                           vkpjrt_executable **specialized);

// Makes the blob that compiling and serializing would, with no client and no Vulkan. `parts` is a mask
// of vkpjrt_part without VKPJRT_PART_PROGRAM_CACHE.
vkpjrt_error *vkpjrt_blob_from_source(const void *source,
                                      size_t size,
                                      const vkpjrt_compile_options *options,
                                      uint32_t parts,
                                      vkpjrt_blob **blob);

const char *vkpjrt_device_name(const vkpjrt_device *device);

vkpjrt_kind vkpjrt_device_kind(const vkpjrt_device *device);

// The 16 bytes of its deviceUUID, in Vulkan's VkPhysicalDeviceIDProperties.
const uint8_t *vkpjrt_device_uuid(const vkpjrt_device *device);

// A mask of vkpjrt_feature.
uint32_t vkpjrt_device_features(const vkpjrt_device *device);

// The driver's name and version, for people to read.
const char *vkpjrt_device_driver(const vkpjrt_device *device);

// 64 hexadecimal digits that change with the device, the driver's version and the driver's binary.
const char *vkpjrt_device_driver_identity(const vkpjrt_device *device);

vkpjrt_error *vkpjrt_device_memory_statistics(const vkpjrt_device *device,
                                              vkpjrt_memory_statistics *statistics);

// Gives the free memory that is kept for reuse back to Vulkan, and returns its size.
uint64_t vkpjrt_device_trim_memory(const vkpjrt_device *device);

// Copies `size` bytes, which must be exactly the tensor's.
vkpjrt_error *vkpjrt_buffer_from_host(const vkpjrt_device *device,
                                      vkpjrt_memory memory,
                                      const vkpjrt_type *type,
                                      const void *data,
                                      size_t size,
                                      vkpjrt_buffer **buffer);

// Copies a tensor whose first element is at `data`, with a stride in bytes for each dimension.
// A stride may be zero or negative.
vkpjrt_error *vkpjrt_buffer_from_strided(const vkpjrt_device *device,
                                         vkpjrt_memory memory,
                                         const vkpjrt_type *type,
                                         const void *data,
                                         const int64_t *byte_strides,
                                         vkpjrt_buffer **buffer);

// Uses your memory in place where the device can, and never writes to it. Keep it unchanged until
// `release(release_data)` is called. That happens exactly once, on any thread, even if this call
// fails. `release` may be NULL for memory that outlives everything made from the client.
vkpjrt_error *vkpjrt_buffer_from_borrowed(const vkpjrt_device *device,
                                          const vkpjrt_type *type,
                                          const void *data,
                                          size_t size,
                                          void (*release)(void *release_data),
                                          void *release_data,
                                          vkpjrt_buffer **buffer);

// Maps the tensor at `offset` in a file, read-only. The file must not change while it is in use.
vkpjrt_error *vkpjrt_buffer_from_file(const vkpjrt_device *device,
                                      const vkpjrt_type *type,
                                      const char *path,
                                      uint64_t offset,
                                      vkpjrt_buffer **buffer);

// Uses part of your VkBuffer in place, for a client that was created on your VkDevice. vkpjrt writes
// there only when you ask, and you order your own use with semaphores. Elements of 2 and 4 bits are
// packed, the first in the lowest bits. Keep the VkBuffer until `release(release_data)` is called,
// as for vkpjrt_buffer_from_borrowed.
vkpjrt_error *vkpjrt_buffer_from_vulkan(const vkpjrt_device *device,
                                        const vkpjrt_type *type,
                                        const vkpjrt_vulkan_buffer *vulkan,
                                        void (*release)(void *release_data),
                                        void *release_data,
                                        vkpjrt_buffer **buffer);

const vkpjrt_type *vkpjrt_buffer_type(const vkpjrt_buffer *buffer);

// In bytes.
size_t vkpjrt_buffer_size(const vkpjrt_buffer *buffer);

const vkpjrt_device *vkpjrt_buffer_device(const vkpjrt_buffer *buffer);

vkpjrt_memory vkpjrt_buffer_memory(const vkpjrt_buffer *buffer);

vkpjrt_backing vkpjrt_buffer_backing(const vkpjrt_buffer *buffer);

// Queues a copy to any memory of any device. `buffer` stays valid.
vkpjrt_error *vkpjrt_buffer_copy_to(const vkpjrt_buffer *buffer,
                                    const vkpjrt_device *device,
                                    vkpjrt_memory memory,
                                    vkpjrt_buffer **copy);

// Whether vkpjrt_buffer_wait would return at once.
bool vkpjrt_buffer_is_ready(const vkpjrt_buffer *buffer);

// Waits for the run or the copy that makes the buffer, and returns its error.
vkpjrt_error *vkpjrt_buffer_wait(const vkpjrt_buffer *buffer);

// Waits, then copies the buffer to `data`. `size` must be exactly the buffer's.
vkpjrt_error *vkpjrt_buffer_read(const vkpjrt_buffer *buffer, void *data, size_t size);

// Queues a copy of `size` bytes to `offset` in the buffer, which must not be mapped or borrowed.
// Earlier work still sees the old content. Writing all of a buffer also clears its error.
vkpjrt_error *vkpjrt_buffer_write(const vkpjrt_buffer *buffer,
                                  size_t offset,
                                  const void *data,
                                  size_t size);

// Runs that use the buffer are not affected, unless this is the last handle: see vkpjrt_client_free.
void vkpjrt_buffer_free(vkpjrt_buffer *buffer);

// Opens a safetensors file, the index of a sharded one (model.safetensors.index.json), or a GGUF file, which
// may be any part of a split one. A quantised GGUF tensor is U8, and its last dimension is a row's bytes.
vkpjrt_error *vkpjrt_weights_open(const char *path,
                                  vkpjrt_weights **weights);

// Maps one whole safetensors or GGUF file that is `size` bytes at `offset` in another, such as an
// uncompressed asset of an archive. The descriptor is as for vkpjrt_blob_from_descriptor.
vkpjrt_error *vkpjrt_weights_from_descriptor_range(int descriptor,
                                                   uint64_t offset,
                                                   uint64_t size,
                                                   vkpjrt_weights **weights);

// Uses one whole safetensors or GGUF file in your memory, with `release` as for
// vkpjrt_buffer_from_borrowed. It is needed until the weights and everything made from them are freed.
vkpjrt_error *vkpjrt_weights_from_borrowed(const void *data,
                                           size_t size,
                                           void (*release)(void *release_data),
                                           void *release_data,
                                           vkpjrt_weights **weights);

size_t vkpjrt_weights_count(const vkpjrt_weights *weights);

// The tensors are sorted by name.
const char *vkpjrt_weights_name(const vkpjrt_weights *weights, size_t index);

// NULL for a tensor whose element type cannot be mapped.
const vkpjrt_type *vkpjrt_weights_type(const vkpjrt_weights *weights, size_t index);

// Makes a buffer of one tensor. vkpjrt_buffer_backing says whether it had to be copied.
vkpjrt_error *vkpjrt_weights_get(const vkpjrt_weights *weights,
                                 const vkpjrt_device *device,
                                 const char *name,
                                 vkpjrt_buffer **buffer);

void vkpjrt_weights_free(vkpjrt_weights *weights);

const vkpjrt_device *vkpjrt_executable_device(const vkpjrt_executable *executable);

// The program's replicas times its partitions. With more than one, its types are those of each
// device's shards, and it runs by vkpjrt_executable_execute_together.
size_t vkpjrt_executable_device_count(const vkpjrt_executable *executable);

size_t vkpjrt_executable_parameter_count(const vkpjrt_executable *executable);

// A size that is known only at run time is VKPJRT_UNKNOWN_SIZE, here and in a result's type.
const vkpjrt_type *vkpjrt_executable_parameter_type(const vkpjrt_executable *executable,
                                                    size_t index);

// The name that the program gives it, such as "tokens", or NULL if it has none.
const char *vkpjrt_executable_parameter_name(const vkpjrt_executable *executable, size_t index);

// Whether the program reuses this parameter's memory for a result.
bool vkpjrt_executable_parameter_is_donated(const vkpjrt_executable *executable, size_t index);

size_t vkpjrt_executable_result_count(const vkpjrt_executable *executable);

const vkpjrt_type *vkpjrt_executable_result_type(const vkpjrt_executable *executable, size_t index);

// The name that the program gives it, such as "result['logits']", or NULL if it has none.
const char *vkpjrt_executable_result_name(const vkpjrt_executable *executable, size_t index);

// 64 hexadecimal digits that identify the program and its weights, on every device and in every
// process. They are stored, so asking costs nothing. The exception is weights that were supplied
// with `skip_weight_check`, which the first call reads.
const char *vkpjrt_executable_fingerprint(const vkpjrt_executable *executable);

// Makes a blob of the program and of `parts`, a mask of vkpjrt_part. With unknown sizes, the program
// cache holds the sizes that the executable has met lately.
vkpjrt_error *vkpjrt_executable_serialize(const vkpjrt_executable *executable,
                                          uint32_t parts,
                                          vkpjrt_blob **blob);

vkpjrt_error *vkpjrt_executable_load_report(const vkpjrt_executable *executable,
                                            vkpjrt_load_report *report);

vkpjrt_error *vkpjrt_executable_run_statistics(const vkpjrt_executable *executable,
                                               vkpjrt_run_statistics *statistics);

// Runs that are already queued still finish, unless this is the last handle: see vkpjrt_client_free.
void vkpjrt_executable_free(vkpjrt_executable *executable);

// Queues a run, and writes a new buffer to `results` for each result, or NULL for one that has an
// output. `results` may be NULL if they all have. If the run fails later, waiting for a result
// gives the error. The arguments must be on the executable's device. A donated argument loses its
// value and can only be freed, unless it is mapped, borrowed, in your VkBuffer or an output.
// The call does not wait for the run, but it waits for room while the device is far behind.
// An executable with unknown sizes is first compiled for sizes that it has not met lately.
vkpjrt_error *vkpjrt_executable_execute(const vkpjrt_executable *executable,
                                        vkpjrt_buffer *const *arguments,
                                        size_t argument_count,
                                        const vkpjrt_execute_options *options,
                                        vkpjrt_buffer **results,
                                        size_t result_count);

// Queues a run of a program over several devices. `executables` has that program on each of its
// devices, which are different ones of one client, in the order of replica and then of partition.
// `arguments` has `argument_count` buffers for the first device, then as many for the second, and
// so on, and `results` gets its new buffers in the same order. `options` apply to each device, and
// may not have outputs or semaphores. If the run fails on one device, it does on all that wait for it.
vkpjrt_error *vkpjrt_executable_execute_together(vkpjrt_executable *const *executables,
                                                 size_t device_count,
                                                 vkpjrt_buffer *const *arguments,
                                                 size_t argument_count,
                                                 const vkpjrt_execute_options *options,
                                                 vkpjrt_buffer **results,
                                                 size_t result_count);

// Calls `callback` once, when vkpjrt_buffer_wait would return: on any thread, or during this call.
// It gets VKPJRT_CODE_OK and "", or the error. The message is valid until it returns.
vkpjrt_error *vkpjrt_buffer_on_ready(const vkpjrt_buffer *buffer,
                                     void (*callback)(void *callback_data,
                                                      vkpjrt_code code,
                                                      const char *message),
                                     void *callback_data);

// Stops the run that makes the buffer before its next submission, and returns at once. Its results,
// and all that is computed from them, then fail with VKPJRT_CODE_CANCELLED. A run that is submitted
// whole finishes, and one that is waiting for another ends only after that.
void vkpjrt_buffer_cancel(const vkpjrt_buffer *buffer);

// As vkpjrt_buffer_cancel, for every run that has been queued on the device so far.
void vkpjrt_device_cancel(const vkpjrt_device *device);

// Copies the bytes.
vkpjrt_error *vkpjrt_blob_from_memory(const void *data, size_t size, vkpjrt_blob **blob);

// Maps the file, which must not change while anything made from it lives. Replacing it is safe,
// though Windows may refuse to.
vkpjrt_error *vkpjrt_blob_from_file(const char *path, vkpjrt_blob **blob);

// Maps a regular file from its first byte, or reads a pipe to its end. The descriptor stays yours.
// On Windows it is one of the shared C runtime, ucrtbase.dll, as `_open` gives in a build with /MD.
vkpjrt_error *vkpjrt_blob_from_descriptor(int descriptor, vkpjrt_blob **blob);

// Maps `size` bytes at `offset` in a regular file, such as an uncompressed asset of an archive. The rest is
// as for vkpjrt_blob_from_descriptor. Weights can be used in place if `offset` is a multiple of 16.
vkpjrt_error *vkpjrt_blob_from_descriptor_range(int descriptor,
                                                uint64_t offset,
                                                uint64_t size,
                                                vkpjrt_blob **blob);

// Uses your memory in place, with `release` as for vkpjrt_buffer_from_borrowed. It is needed until the blob
// and everything made from it are freed. Weights can be used in place if `data` is aligned to 16 bytes.
vkpjrt_error *vkpjrt_blob_from_borrowed(const void *data,
                                        size_t size,
                                        void (*release)(void *release_data),
                                        void *release_data,
                                        vkpjrt_blob **blob);

// Makes one blob with the entries of all of `blobs`, and one copy of each tensor. `entries[i]` renames the
// only entry of `blobs[i]`. It may be NULL to keep that blob's names, and so may `entries` itself.
vkpjrt_error *vkpjrt_blob_merge(vkpjrt_blob *const *blobs,
                                const char *const *entries,
                                size_t count,
                                vkpjrt_blob **merged);

// How many functions it holds: at least one.
size_t vkpjrt_blob_entry_count(const vkpjrt_blob *blob);

// What the `entry` of vkpjrt_load_options chooses a function by.
const char *vkpjrt_blob_entry_name(const vkpjrt_blob *blob, size_t index);

// A mask of vkpjrt_part, for the first entry.
uint32_t vkpjrt_blob_parts(const vkpjrt_blob *blob);

// The blob as one array. That takes a copy of its weights, which vkpjrt_blob_write does not.
vkpjrt_error *vkpjrt_blob_bytes(const vkpjrt_blob *blob, const void **data, size_t *size);

// Writes a file atomically: a reader sees the old one or the new one.
vkpjrt_error *vkpjrt_blob_write(const vkpjrt_blob *blob, const char *path);

void vkpjrt_blob_free(vkpjrt_blob *blob);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VKPJRT_H */
