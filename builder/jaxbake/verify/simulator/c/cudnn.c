/* libcudnn. XLA compiles nothing without its handle and version. */

#include "common.h"

STARTS(cudnnCreate)

int cudnnGetProperty(int part, int *value) { return ANSWER(value, version_part(TEXT(CUDNN), part)); }
const char *cudnnGetErrorString(void) { return "an error of the simulated cuDNN"; }

size_t cudnnGetVersion(void) {
    const char *version = TEXT(CUDNN);
    int major = version_part(version, 0);
    return major * (major < 9 ? 1000 : 10000) + version_part(version, 1) * 100 + version_part(version, 2);
}
