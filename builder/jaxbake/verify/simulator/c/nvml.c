/* libnvidia-ml, by which XLA counts GPUs and learns how they are connected: by PCIe alone. */

#include "common.h"

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3 };

static int devices[DEVICES] = {0, 1};

const char *nvmlErrorString(void) { return "not supported by the simulated NVML"; }
int nvmlDeviceGetCount_v2(unsigned *count) { return ANSWER(count, DEVICES); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return ANSWER(version, NUMBER(DRIVER_CUDA)); }
int nvmlDeviceGetCurrPcieLinkGeneration(int *device, unsigned *value) { return ANSWER(value, 4); }
int nvmlDeviceGetCurrPcieLinkWidth(int *device, unsigned *lanes) { return ANSWER(lanes, 16); }

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "%s", TEXT(DRIVER));
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **device) {
    return index < DEVICES ? ANSWER(device, &devices[index]) : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, int **device) {
    const char *bus = strchr(id, ':');
    if (!bus) return INVALID_ARGUMENT;
    return nvmlDeviceGetHandleByIndex_v2(strtol(bus + 1, NULL, 16) - 1, device);
}

int nvmlDeviceGetName(int *device, char *name, unsigned size) {
    snprintf(name, size, DEVICE_NAME, TEXT(GPU));
    return 0;
}

/* The bytes that the driver gives. */
int nvmlDeviceGetUUID(int *device, char *uuid, unsigned size) {
    unsigned pair = (*device + 1) * 0x0101;
    snprintf(uuid, size, "GPU-%04x%04x-%04x-%04x-%04x-%04x%04x%04x", pair, pair, pair, pair, pair,
             pair, pair, pair);
    return 0;
}

int nvmlDeviceGetNvLinkState(void) { return NOT_SUPPORTED; }
ALSO(nvmlDeviceGetNvLinkCapability, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDeviceGetNvLinkState)
ALSO(nvmlDeviceGetFieldValues, nvmlDeviceGetNvLinkState)
