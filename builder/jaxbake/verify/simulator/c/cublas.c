/* libcublas. Its matmuls are among the calls that exports.c records. */

#include "common.h"

STARTS(cublasCreate_v2)

int cublasGetProperty(int part, int *value) {
    return ANSWER(value, version_part(TEXT(CUBLAS), part));
}
int cublasGetMathMode(void *handle, int *mode) { return ANSWER(mode, 0); }
ALSO(cublasGetPointerMode_v2, cublasGetMathMode)
int cublasGetStream_v2(void *handle, void **stream) { return ANSWER(stream, NULL); }
const char *cublasGetStatusString(void) { return "an error of the simulated cuBLAS"; }

int cublasGetVersion_v2(void *handle, int *value) {
    return ANSWER(value, version_code(TEXT(CUBLAS), 10000));
}
