/* libcuda: devices, contexts and memory. driver_work.c has streams, modules and launches.
 * Arguments follow NVIDIA's Driver API reference; those after the last one read are left out. */

#include "common.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { NOT_FOUND = 500, NOT_SUPPORTED = 801 };

int cuInit(void) { return visible_devices() ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int *version) { return ANSWER(version, NUMBER(DRIVER_CUDA)); }

int cuGetErrorName(int error, const char **name) {
    char *text = new_handle();
    snprintf(text, 64, "error %d of the simulated driver", error);
    return ANSWER(name, text);
}
ALSO(cuGetErrorString, cuGetErrorName)

/* NVIDIA's own libraries start through undocumented tables, so they need stand-ins too. */
int cuGetExportTable(const void **table) {
    *table = NULL;
    return NOT_SUPPORTED;
}

/* Gives the newest of NAME, NAME_v2, ... that the caller's CUDA version knows. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *result) {
    extern const struct export exports[];
    size_t length = strlen(name);
    *function = NULL;
    for (const struct export *each = exports; each->name; each++) { /* sorted by name */
        if (strncmp(each->name, name, length) || each->since > version) continue;
        const char *ending = each->name + length;
        if (!*ending || !strncmp(ending, "_v", 2)) *function = each->function;
    }
    if (!*function) record("missing libcuda.so.1 %s", name);
    return ANSWER(result, !*function);
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function ? 0 : NOT_FOUND;
}

/* Devices */

int cuDeviceGetCount(int *count) { return ANSWER(count, visible_devices()); }
int cuDeviceTotalMem_v2(size_t *bytes) { return ANSWER(bytes, NUMBER(MEMORY)); }

/* Between peers XLA does a small collective with a kernel of its own, and NCCL would go untried. */
int cuDeviceCanAccessPeer(int *can) { return ANSWER(can, 0); }
ALSO(cuDeviceGetP2PAttribute, cuDeviceCanAccessPeer)

int cuDeviceGet(int *device, int ordinal) {
    return ordinal >= 0 && ordinal < visible_devices() ? ANSWER(device, ordinal) : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size) {
    snprintf(name, size, DEVICE_NAME, TEXT(GPU));
    return 0;
}

int cuDeviceGetUuid(char *uuid, int device) {
    memset(uuid, device + 1, 16);
    return 0;
}
ALSO(cuDeviceGetUuid_v2, cuDeviceGetUuid)

int cuDeviceGetPCIBusId(char *id, int size, int device) {
    snprintf(id, size, "0000:%02x:00.0", device + 1);
    return 0;
}

static long attribute_of(int attribute, int device) {
    switch (attribute) {
    case 1: case 2: case 3: return 1024;            /* threads in a block: all, along x, along y */
    case 4: return 64;                              /* along z */
    case 5: return 0x7fffffff;                      /* blocks in a grid along x */
    case 6: case 7: return 0xffff;                  /* along y and z */
    case 8: return 48 << 10;                        /* a block's shared memory, unasked */
    case 9: return 64 << 10;                        /* constant memory */
    case 10: return 32;                             /* threads in a warp */
    case 12: case 82: return 64 << 10;              /* registers of a block, of a multiprocessor */
    case 16: return NUMBER(MULTIPROCESSORS);
    case 33: return device + 1;                     /* PCI bus */
    case 39: return NUMBER(THREADS_PER_MULTIPROCESSOR);
    case 75: return NUMBER(SM) / 10;
    case 76: return NUMBER(SM) % 10;
    case 81: return NUMBER(SHARED_PER_MULTIPROCESSOR);
    case 97: return NUMBER(SHARED_PER_BLOCK);
    case 106: return NUMBER(BLOCKS_PER_MULTIPROCESSOR);
    case 111: return NUMBER(SM) >= 80 ? 1024 : 0;   /* shared memory that the driver keeps */
    case 120: return NUMBER(SM) >= 90;              /* clusters of blocks */
    /* Host mappings, concurrent kernels, unified addresses, managed and virtual memory, pools. */
    case 19: case 31: case 41: case 83: case 102: case 115: return 1;
    /* Only XLA's estimates of time read these, so they are the same for every GPU. */
    case 13: case 36: return 1500000;               /* clocks in kHz: cores, memory */
    case 37: return 4096;                           /* the memory bus in bits */
    case 38: return 6 << 20;                        /* L2 cache */
    default: return 0;
    }
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (attribute > 0 && attribute < NUMBER(ATTRIBUTES))
        return ANSWER(value, attribute_of(attribute, device));
    record("attribute %d", attribute);
    return INVALID_VALUE;
}

/* Contexts: each device has its primary one, whose handle points to the device's number. */

static int contexts[DEVICES] = {0, 1};
static __thread int *current, *pushed[16];
static __thread unsigned depth;

int cuDevicePrimaryCtxRetain(int **context, int device) {
    return ANSWER(context, &contexts[device]);
}
int cuCtxGetCurrent(int **context) { return ANSWER(context, current); }
int cuCtxSetCurrent(int *context) { return ANSWER(&current, context); }
int cuCtxGetDevice(int *device) { return ANSWER(device, current ? *current : 0); }
int cuCtxGetDevice_v2(int *device, int *context) {
    return context ? ANSWER(device, *context) : cuCtxGetDevice(device);
}
int cuStreamGetCtx(void *stream, int **context) { return ANSWER(context, current); }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = *active = 0;
    return 0;
}

int cuCtxPushCurrent_v2(int *context) {
    pushed[depth++ % 16] = current;
    return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(int **context) {
    cuCtxGetCurrent(context);
    return cuCtxSetCurrent(pushed[--depth % 16]);
}

/* Memory is the host's. It is reserved and never freed: only what is written takes any. */

enum { GRANULE = 2 << 20 };

int cuMemAlloc_v2(void **address, size_t size) {
    enum { READ_WRITE = 3, PRIVATE = 0x2, ANONYMOUS = 0x20, NO_RESERVE = 0x4000 };
    void *start = mmap(NULL, size + GRANULE, READ_WRITE, PRIVATE | ANONYMOUS | NO_RESERVE, -1, 0);
    if (start == (void *)-1) return OUT_OF_MEMORY;
    return ANSWER(address, (void *)(((size_t)start + GRANULE - 1) & -(size_t)GRANULE));
}
ALSO(cuMemAllocAsync, cuMemAlloc_v2)
ALSO(cuMemAllocFromPoolAsync, cuMemAlloc_v2)
ALSO(cuMemAllocManaged, cuMemAlloc_v2)
ALSO(cuMemAllocHost_v2, cuMemAlloc_v2)
ALSO(cuMemHostAlloc, cuMemAlloc_v2)
ALSO(cuMemAddressReserve, cuMemAlloc_v2)
CREATES(cuMemCreate)
CREATES(cuMemRetainAllocationHandle)
CREATES(cuMemPoolCreate)
CREATES(cuDeviceGetDefaultMemPool)

int cuMemGetAllocationGranularity(size_t *size) { return ANSWER(size, GRANULE); }
int cuMemHostGetDevicePointer_v2(void **address, void *host) { return ANSWER(address, host); }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *free = *total = NUMBER(MEMORY);
    return 0;
}

int cuPointerGetAttribute(void *value, int attribute) {
    enum { CONTEXT = 1, MEMORY_TYPE = 2, ORDINAL = 9, ON_DEVICE = 2 };
    if (attribute == CONTEXT) return cuCtxGetCurrent(value);
    if (attribute == MEMORY_TYPE) return ANSWER((int *)value, ON_DEVICE);
    return attribute == ORDINAL ? cuCtxGetDevice(value) : 0;
}

int cuMemcpy(void *to, const void *from, size_t size) {
    memmove(to, from, size);
    return 0;
}
ALSO(cuMemcpyAsync, cuMemcpy)
ALSO(cuMemcpyHtoD_v2, cuMemcpy)
ALSO(cuMemcpyDtoH_v2, cuMemcpy)
ALSO(cuMemcpyDtoD_v2, cuMemcpy)
ALSO(cuMemcpyHtoDAsync_v2, cuMemcpy)
ALSO(cuMemcpyDtoHAsync_v2, cuMemcpy)
ALSO(cuMemcpyDtoDAsync_v2, cuMemcpy)
