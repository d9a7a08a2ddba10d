/* Preloaded into the trial. It shows the driver's device files, for which a container would need
 * a mount, and records each name that is sought in a stand-in in vain. */

#include "common.h"

#define NEXT ((void *)-1L) /* RTLD_NEXT; RTLD_DEFAULT is NULL */

void *dlvsym(void *, const char *, const char *);
typedef void *lookup(void *, const char *);

static lookup *real_dlsym(void) {
    static lookup *found;
    /* Its version since libdl became a part of libc, and its first on x86-64 and on Arm. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    for (int i = 0; !found && i < 3; i++) found = (lookup *)dlvsym(NEXT, "dlsym", versions[i]);
    return found;
}

/* XLA looks each call up when it first makes it, and then reports only a general error. */
void *dlsym(void *library, const char *name) {
    lookup *real = real_dlsym();
    if (library && library != NEXT && !real(library, name)) {
        const char *soname = real(library, "jaxbake_simulated");
        if (soname) record("missing %s %s", soname, name);
    }
    /* A jump, since the loader takes the caller from the return address. */
    __attribute__((musttail)) return real(library, name);
}

/* jax 0.4.31 looks for the second alone. */
static const char *shown(const char *path) {
    int is_shown = path && (!strcmp(path, "/dev/nvidiactl") || !strcmp(path, "/dev/nvidia0"));
    return is_shown ? "/dev/null" : path;
}

/* Every argument of these is an integer or a pointer, so one type passes them all on. */
typedef int file_call(const void *, const void *, void *, void *, void *);
#define PASS_ON(name, first, second)                                      \
    int name(const void *a, const void *b, void *c, void *d, void *e) {   \
        static file_call *real;                                           \
        if (!real) real = (file_call *)real_dlsym()(NEXT, #name);         \
        return real(first, second, c, d, e);                              \
    }
#define PATH_FIRST(name) PASS_ON(name, shown(a), b)
#define PATH_SECOND(name) PASS_ON(name, a, shown(b))

PATH_FIRST(access)
PATH_FIRST(stat)
PATH_FIRST(stat64)
PATH_FIRST(lstat)
PATH_FIRST(lstat64)
PATH_SECOND(faccessat)
PATH_SECOND(fstatat)
PATH_SECOND(fstatat64)
/* What programs call that were built against a glibc before 2.33. */
PATH_SECOND(__xstat)
PATH_SECOND(__xstat64)
PATH_SECOND(__lxstat)
PATH_SECOND(__lxstat64)
