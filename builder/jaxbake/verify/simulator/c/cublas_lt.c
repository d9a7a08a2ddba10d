/* libcublasLt. It offers one algorithm for any matmul. */

#include "common.h"

STARTS(cublasLtCreate)
CREATES(cublasLtMatmulDescCreate)
CREATES(cublasLtMatmulPreferenceCreate)
CREATES(cublasLtMatrixLayoutCreate)

int cublasLtGetProperty(int part, int *value) {
    return ANSWER(value, version_part(TEXT(CUBLASLT), part));
}
const char *cublasLtGetStatusString(void) { return "an error of the simulated cuBLASLt"; }

size_t cublasLtGetVersion(void) { return version_code(TEXT(CUBLASLT), 10000); }

/* A description keeps nothing, so every attribute reads as zero. */
int cublasLtMatmulDescGetAttribute(void *description, int attribute, void *value, size_t size) {
    if (value) memset(value, 0, size);
    return 0;
}
ALSO(cublasLtMatrixLayoutGetAttribute, cublasLtMatmulDescGetAttribute)

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *matmul, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *results, int *found) {
    enum { RESULT_SIZE = 96 }; /* all zero: usable, and in need of no workspace */
    memset(results, 0, RESULT_SIZE);
    return ANSWER(found, 1);
}
