/* What every stand-in shares. No system header is used, so the compiler alone builds them. */

typedef __SIZE_TYPE__ size_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
#define NULL ((void *)0)

/* These are the same in every glibc, and bind to that of the process. */
void *calloc(size_t, size_t);
void *memcpy(void *, const void *, size_t);
void *memmem(const void *, size_t, const void *, size_t);
void *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
void *mmap(void *, size_t, int, int, int, long);
char *getenv(const char *);
char *strchr(const char *, int);
char *strstr(const char *, const char *);
int strcmp(const char *, const char *);
int strncmp(const char *, const char *, size_t);
size_t strlen(const char *);
long strtol(const char *, char **, int);
int snprintf(char *, size_t, const char *, ...);
int vsnprintf(char *, size_t, const char *, __builtin_va_list);
int open(const char *, int, ...);
long write(int, const void *, size_t);
int close(int);

enum { DEVICES = 2 };
#define DEVICE_NAME "NVIDIA %s (simulated)" /* Pallas knows a GPU by how its name begins */

/* The machine, and the versions of the image's libraries, come in the environment. */
#define TEXT(name) (getenv("JAXBAKE_SIMULATOR_" #name) ?: "")
#define NUMBER(name) strtol(TEXT(name), NULL, 10)

/* One entry of the table that exports.c makes. `since` is a CUDA version such as 12010, or 0. */
struct export {
    const char *name;
    void *function;
    int since;
};

/* Adds a line to the journal: a file, so that it outlasts a crash. */
__attribute__((format(printf, 1, 2))) static inline void record(const char *format, ...) {
    enum { WRITE_ONLY = 01, CREATE = 0100, APPEND = 02000 };
    char line[256];
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    __builtin_va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    int journal = open(TEXT(JOURNAL), WRITE_ONLY | CREATE | APPEND, 0600);
    if (journal >= 0) {
        write(journal, line, length + 1);
        close(journal);
    }
}

/* Stores an answer where the caller wants one, and gives every library's code for success. */
#define ANSWER(place, value) ((place) ? (void)(*(place) = (value)) : (void)0, 0)

/* A handle that differs from every other. Some callers look inside, so it is real memory. */
static inline void *new_handle(void) { return calloc(1, 256); }

/* Defines a call whose first argument receives a handle. */
#define CREATES(name) \
    int name(void **handle) { return ANSWER(handle, new_handle()); }

/* Gives a call's code to another name, where the arguments that it reads are the same. */
#define ALSO(name, original) extern __typeof__(original) name __attribute__((alias(#original)));

/* Part 0, 1 or 2 of a version such as "9.10.2". */
static inline int version_part(const char *version, int part) {
    for (; part > 0 && version; part--)
        version = (version = strchr(version, '.')) ? version + 1 : NULL;
    return version ? (int)strtol(version, NULL, 10) : 0;
}

/* The same as one number, 22705 for "2.27.5" where a major counts 10000. */
static inline int version_code(const char *version, int major) {
    return version_part(version, 0) * major + version_part(version, 1) * 100 +
           version_part(version, 2);
}

/* Like the real driver, this shows no device where the variable hides them all. */
static inline int visible_devices(void) {
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    if (!chosen) return DEVICES;
    if (!*chosen || *chosen == '-') return 0;
    return strchr(chosen, ',') ? DEVICES : 1;
}

/* A CUDA runtime works on every driver of its own major, and on later ones. cuBLAS and cuDNN each
 * hold a copy of it. */
static inline int runtime_is_too_new(void) {
    int major = version_part(TEXT(CUDART), 0);
    if (major <= NUMBER(DRIVER_CUDA) / 1000) return 0;
    record("runtime %d.0", major);
    return 1;
}

/* Defines the call that starts such a library. */
#define STARTS(name)                                                          \
    int name(void **handle) {                                                 \
        enum { NOT_INITIALIZED = 1 };                                         \
        return runtime_is_too_new() ? NOT_INITIALIZED : ANSWER(handle, new_handle()); \
    }
