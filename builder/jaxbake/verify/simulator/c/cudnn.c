/* libcudnn. XLA compiles nothing without its handle and version. */

#include "common.h"

STARTS(cudnnCreate)

int cudnnGetProperty(int part, int *value) {
    return ANSWER(value, version_part(TEXT(CUDNN), part));
}
const char *cudnnGetErrorString(void) { return "an error of the simulated cuDNN"; }

size_t cudnnGetVersion(void) {
    return version_code(TEXT(CUDNN), version_part(TEXT(CUDNN), 0) < 9 ? 1000 : 10000);
}
