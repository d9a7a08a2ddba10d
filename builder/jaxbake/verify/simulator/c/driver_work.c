/* libcuda: streams, modules, launches and graphs. Nothing waits, and kernels do nothing. */

#include "common.h"
#include "device_code.h"

enum { INVALID_VALUE = 1, NOT_FOUND = 500 };

int cuMemAlloc_v2(void **address, size_t size);

/* Streams and events */

CREATES(cuStreamCreate)
CREATES(cuStreamCreateWithPriority)
CREATES(cuEventCreate)

int cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    return ANSWER(least, 0) + ANSWER(greatest, -5);
}

int cuEventElapsedTime(float *milliseconds) { return ANSWER(milliseconds, 0.01f); }
ALSO(cuEventElapsedTime_v2, cuEventElapsedTime)

int cuStreamIsCapturing(void *stream, int *status) { return ANSWER(status, 0); }
ALSO(cuStreamGetCaptureInfo, cuStreamIsCapturing)
ALSO(cuStreamGetCaptureInfo_v2, cuStreamIsCapturing)
ALSO(cuStreamGetCaptureInfo_v3, cuStreamIsCapturing)

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
    function(data);
    return 0;
}
ALSO(cuLaunchHostFunc_v2, cuLaunchHostFunc)

int cuStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *data) {
    function(stream, 0, data);
    return 0;
}

/* Modules. A copy of all code is kept, in which to look for the names of globals. */

static struct copy {
    void *code;
    size_t size;
    struct copy *next;
} *copies;

static struct copy *keep(const void *code, size_t size) {
    struct copy *copy = calloc(1, sizeof *copy);
    *copy = (struct copy){memcpy(calloc(1, size + 1), code, size), size, NULL};
    do copy->next = copies; /* XLA loads from a thread for each device */
    while (!__sync_bool_compare_and_swap(&copies, copy->next, copy));
    return copy;
}

int cuModuleLoadData(void **module, const void *code) {
    code = unwrapped(code);
    return check_code(code) ?: ANSWER(module, keep(code, size_of_code(code)));
}
ALSO(cuModuleLoadDataEx, cuModuleLoadData)
ALSO(cuModuleLoadFatBinary, cuModuleLoadData)
ALSO(cuLibraryLoadData, cuModuleLoadData)
CREATES(cuModuleGetFunction)
CREATES(cuLibraryGetKernel)
CREATES(cuLibraryGetModule)
CREATES(cuKernelGetFunction)

/* Not every name will do: by one, Mosaic GPU learns whether a kernel uses NVSHMEM. */
int cuModuleGetGlobal_v2(void **address, size_t *size, void *module, const char *name) {
    enum { SIZE = 1 << 20 }; /* no constant of the trial comes near this */
    for (struct copy *copy = copies; copy; copy = copy->next)
        if (memmem(copy->code, copy->size, name, strlen(name)))
            return ANSWER(size, SIZE) + cuMemAlloc_v2(address, SIZE);
    return NOT_FOUND;
}

int cuFuncGetAttribute(int *value, int attribute) {
    enum { MOST_THREADS = 0 };
    return ANSWER(value, attribute == MOST_THREADS ? 1024 : 0);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { return ANSWER(blocks, 1); }
ALSO(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
     cuOccupancyMaxActiveBlocksPerMultiprocessor)
ALSO(cuOccupancyMaxActiveClusters, cuOccupancyMaxActiveBlocksPerMultiprocessor)

/* The linker checks each input, and gives the last one back as its result. */

int cuLinkCreate_v2(unsigned options, void *names, void *values, struct copy **link) {
    return ANSWER(link, new_handle());
}

int cuLinkAddData_v2(struct copy *link, int kind, const void *code, size_t size) {
    *link = *keep(code, size);
    return check_code(link->code);
}

int cuLinkComplete(struct copy *link, void **code, size_t *size) {
    return ANSWER(code, link->code) + ANSWER(size, link->size);
}

/* Launches */

static int check_shared_memory(long bytes) {
    if (bytes <= NUMBER(SHARED_PER_BLOCK)) return 0;
    record("shared %ld", bytes);
    return INVALID_VALUE;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    enum { MOST_DYNAMIC_SHARED_MEMORY = 8 };
    return attribute == MOST_DYNAMIC_SHARED_MEMORY ? check_shared_memory(value) : 0;
}

struct launch {
    unsigned grid[3], block[3], shared_memory;
};

int cuLaunchKernelEx(const struct launch *launch) {
    int refusal = check_shared_memory(launch->shared_memory);
    if (!refusal) record("launch kernel");
    return refusal;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_memory) {
    return cuLaunchKernelEx(&(struct launch){.shared_memory = shared_memory});
}

/* Graphs hold nothing, but a caller that counts their nodes must not find them empty. */

CREATES(cuGraphCreate)
CREATES(cuGraphClone)
CREATES(cuGraphAddNode)
CREATES(cuGraphAddNode_v2)
CREATES(cuGraphAddKernelNode)
CREATES(cuGraphAddKernelNode_v2)
CREATES(cuGraphAddChildGraphNode)
CREATES(cuGraphAddEmptyNode)
CREATES(cuGraphAddMemcpyNode)
CREATES(cuGraphAddMemsetNode)
CREATES(cuGraphInstantiate)
CREATES(cuGraphInstantiate_v2)
CREATES(cuGraphInstantiateWithFlags)
CREATES(cuGraphInstantiateWithParams)

int cuStreamEndCapture(void *stream, void **graph) { return ANSWER(graph, new_handle()); }

int cuGraphGetNodes(void *graph, void **nodes, size_t *count) {
    return ANSWER(nodes, new_handle()) + ANSWER(count, 1);
}
ALSO(cuGraphGetRootNodes, cuGraphGetNodes)

int cuGraphLaunch(void) {
    record("launch graph");
    return 0;
}
