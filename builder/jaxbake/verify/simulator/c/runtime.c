/* libcudart. XLA does its work through the driver, and comes here for versions and for the
 * kernels that were compiled with it. */

#include "common.h"
#include "device_code.h"

enum { INSUFFICIENT_DRIVER = 35, NO_DEVICE = 100 };

static __thread int current_device;

static int runtime_version(void) {
    return version_part(TEXT(CUDART), 0) * 1000 + version_part(TEXT(CUDART), 1) * 10;
}

static int start(void) {
    return runtime_is_too_new() ? INSUFFICIENT_DRIVER : visible_devices() ? 0 : NO_DEVICE;
}

int cudaRuntimeGetVersion(int *version) { return ANSWER(version, runtime_version()); }
int cudaDriverGetVersion(int *version) { return ANSWER(version, NUMBER(DRIVER_CUDA)); }
int cudaGetDeviceCount(int *count) { return start() ?: ANSWER(count, visible_devices()); }
int cudaGetDevice(int *device) { return start() ?: ANSWER(device, current_device); }
int cudaSetDevice(int device) { return start() ?: ANSWER(&current_device, device); }
int cudaFree(void) { return start(); }

int cudaDeviceGetPCIBusId(char *id, int size, int device) {
    snprintf(id, size, "0000:%02x:00.0", device + 1);
    return 0;
}

const char *cudaGetErrorName(int error) {
    char *text = new_handle();
    snprintf(text, 64, "error %d of the simulated runtime", error);
    return text;
}
ALSO(cudaGetErrorString, cudaGetErrorName)

/* A library registers its kernels as it loads. Their code is checked when one is used. */

static struct kernel {
    const void *symbol, *code;
    struct kernel *next;
} *kernels;

void *__cudaRegisterFatBinary(void *code) { return code; }

void __cudaRegisterFunction(const void *code, const void *symbol) {
    struct kernel *kernel = calloc(1, sizeof *kernel);
    *kernel = (struct kernel){symbol, code, kernels};
    kernels = kernel;
}

static int check_kernel(const void *symbol) {
    for (struct kernel *kernel = kernels; kernel; kernel = kernel->next)
        if (kernel->symbol == symbol) return start() ?: check_code(unwrapped(kernel->code));
    return start();
}

int cudaGetFuncBySymbol(void **function, const void *symbol) {
    return check_kernel(symbol) ?: ANSWER(function, new_handle());
}

int cudaLaunchKernel(const void *symbol) {
    int refusal = check_kernel(symbol);
    if (!refusal) record("launch kernel");
    return refusal;
}
