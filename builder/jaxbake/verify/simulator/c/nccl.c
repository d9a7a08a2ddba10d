/* libnccl. Its collectives move nothing: they are among the calls that exports.c records. */

#include "common.h"

struct communicator {
    int ranks, rank;
};

struct unique_id {
    char bytes[128];
};

const char *ncclGetErrorString(void) { return "an error of the simulated NCCL"; }
const char *ncclGetLastError(void) { return ""; }

int ncclGetVersion(int *value) { return ANSWER(value, version_code(TEXT(NCCL), 10000)); }

int ncclGetUniqueId(struct unique_id *id) {
    static int made;
    memset(id, __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED), sizeof *id);
    return 0;
}

static int create(struct communicator **made, int ranks, int rank) {
    *made = new_handle();
    **made = (struct communicator){ranks, rank};
    return 0;
}

int ncclCommInitRank(struct communicator **made, int ranks, struct unique_id id, int rank) {
    return create(made, ranks, rank);
}
ALSO(ncclCommInitRankConfig, ncclCommInitRank)

int ncclCommInitRankScalable(struct communicator **made, int ranks, int rank) {
    return create(made, ranks, rank);
}

int ncclCommSplit(struct communicator *whole, int color, int key, struct communicator **made) {
    return create(made, whole->ranks, key);
}

int ncclCommCount(struct communicator *of, int *ranks) { return ANSWER(ranks, of->ranks); }
int ncclCommUserRank(struct communicator *of, int *rank) { return ANSWER(rank, of->rank); }
ALSO(ncclCommCuDevice, ncclCommUserRank)
int ncclCommGetAsyncError(struct communicator *of, int *error) { return ANSWER(error, 0); }
int ncclMemAlloc(void **address, size_t size) { return ANSWER(address, calloc(1, size)); }

int ncclCommRegister(struct communicator *with, void *buffer, size_t size, void **handle) {
    return ANSWER(handle, new_handle());
}
ALSO(ncclCommWindowRegister, ncclCommRegister)
