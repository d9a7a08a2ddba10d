/* Stands in for libcuda and NVML. It computes nothing; it answers from the environment.
 *
 * STAND_IN_GPUS     "uuid,name,major,minor,free MiB,error on a new context;..."
 *                   An entry whose uuid starts with MIG- is a slice of the GPU before it.
 * STAND_IN_INIT     what cuInit returns; -1 crashes, -2 hangs
 * STAND_IN_DRIVER   the driver's version;  STAND_IN_CUDA  the newest CUDA that it knows
 * STAND_IN_FULL_IF  a file; once it exists, no memory is free
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 16, NO_DEVICE = 100, INVALID_DEVICE = 101, NOT_FOUND = 6 };
typedef struct { char uuid[64], name[96]; int major, minor, free_mib, context_error; } Gpu;
static Gpu all[MOST + 1], *visible[MOST], *current;
static int total, shown;

static int is_slice(const Gpu *gpu) { return !strncmp(gpu->uuid, "MIG-", 4); }

__attribute__((constructor)) static void read_gpus(void) {
    char *text = strdup(getenv("STAND_IN_GPUS") ?: "");
    for (char *entry = strtok(text, ";"); entry; entry = strtok(NULL, ";")) {
        Gpu *gpu = &all[total++];
        sscanf(entry, "%63[^,],%95[^,],%d,%d,%d,%d", gpu->uuid, gpu->name, &gpu->major,
               &gpu->minor, &gpu->free_mib, &gpu->context_error);
    }
}

int cuInit(unsigned flags) {
    int code = atoi(getenv("STAND_IN_INIT") ?: "0");
    if (code == -1) abort();
    if (code == -2) pause();
    if (code) return code;
    shown = 0;
    char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; !chosen && i < total; i++) visible[shown++] = &all[i];
    for (char *word = strtok(strdup(chosen ?: ""), ","); word; word = strtok(NULL, ",")) {
        int before = shown;
        for (int i = 0; i < total; i++)
            if (!strcmp(word, all[i].uuid) || (!word[1] && word[0] == '0' + i))
                visible[shown++] = &all[i];
        if (shown == before) break; /* CUDA stops at the first name that it does not know */
    }
    for (int i = 0; i < shown; i++) /* a process sees one slice and nothing else */
        if (is_slice(visible[i])) visible[0] = visible[i], shown = 1;
    return shown ? 0 : NO_DEVICE;
}
int cuDriverGetVersion(int *version) { *version = atoi(getenv("STAND_IN_CUDA")); return 0; }
int cuDeviceGetCount(int *count) { *count = shown; return 0; }
int cuDeviceGet(int *device, int i) { *device = i; return i < shown ? 0 : INVALID_DEVICE; }
int cuDeviceGetName(char *name, int size, int i) { strncpy(name, visible[i]->name, size); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int i) { strncpy(uuid, visible[i]->uuid, 16); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int i) {
    *value = attribute == 75 ? visible[i]->major : visible[i]->minor;
    return attribute != 75 && attribute != 76;
}
int cuDevicePrimaryCtxRetain(Gpu **context, int i) { return (*context = visible[i])->context_error; }
int cuCtxSetCurrent(Gpu *context) { current = context; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *size) {
    int full = !access(getenv("STAND_IN_FULL_IF") ?: "", F_OK);
    *free = full ? 0 : (size_t)current->free_mib << 20;
    *size = (size_t)80 << 30;
    return 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    strncpy(text, getenv("STAND_IN_DRIVER"), size);
    return 0;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    for (*gpu = all; *gpu < all + total; ++*gpu)
        if (!is_slice(*gpu) && !index--) return 0;
    return NOT_FOUND;
}
int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 0;
    for (int i = 0; i < total; i++) *count += !is_slice(&all[i]);
    return 0;
}
int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) { strncpy(text, gpu->uuid, size); return 0; }
int nvmlDeviceGetMaxMigDeviceCount(Gpu *gpu, unsigned *count) { *count = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *gpu, unsigned index, Gpu **slice) {
    for (unsigned i = 0; i <= index; i++)
        if (!is_slice(++gpu)) return NOT_FOUND;
    *slice = gpu;
    return 0;
}
