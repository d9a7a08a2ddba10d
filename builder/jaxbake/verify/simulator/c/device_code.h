/* Whether the GPU and its driver can run a piece of device code: machine code, PTX, or a fat
 * binary of several. The driver and the runtime give these errors the same numbers. */

enum { NO_CODE_FOR_GPU = 209, PTX_TOO_NEW = 222 };

/* Who may run code for an architecture, beside that architecture itself. */
enum reach { NO_OTHER, LATER_OF_FAMILY, ALL_LATER };

struct code {
    int sm; /* 86 for compute capability 8.6 */
    enum reach reach;
    int ptx; /* 807 for PTX 8.7; 0 for machine code */
};

static inline uint64_t field(const uint8_t *start, size_t offset, size_t size) {
    uint64_t value = 0;
    memcpy(&value, start + offset, size);
    return value;
}

static inline int refusal_of(struct code code) {
    int sm = NUMBER(SM);
    int same_family = sm / 10 == code.sm / 10;
    int later = code.reach == ALL_LATER || (code.reach == LATER_OF_FAMILY && same_family);
    if (sm != code.sm && !(later && sm > code.sm)) return NO_CODE_FOR_GPU;
    return code.ptx > NUMBER(PTX) ? PTX_TOO_NEW : 0;
}

/* The layout of the flags is that of EF_CUDA_* in LLVM's BinaryFormat/ELF.h. */
static inline struct code machine_code(const uint8_t *elf) {
    enum { ABI_VERSION = 8, FLAGS = 48 };
    uint32_t flags = field(elf, FLAGS, 4);
    if (elf[ABI_VERSION] >= 8) return (struct code){flags >> 8 & 0xff, LATER_OF_FAMILY, 0};
    return (struct code){flags & 0xff, flags & 0x800 ? NO_OTHER : LATER_OF_FAMILY, 0};
}

static inline struct code ptx_code(const char *text) {
    struct code code = {0, ALL_LATER, 0};
    const char *version = strstr(text, ".version "), *target = strstr(text, ".target sm_");
    if (version) {
        version += strlen(".version ");
        code.ptx = version_part(version, 0) * 100 + version_part(version, 1);
    }
    if (target) {
        char *suffix;
        code.sm = strtol(target + strlen(".target sm_"), &suffix, 10);
        code.reach = *suffix == 'a' ? NO_OTHER : *suffix == 'f' ? LATER_OF_FAMILY : ALL_LATER;
    }
    return code;
}

/* The image that comes nearest to running. images/verify/fatbin.py reads the same layout. */
static inline struct code best_of_fat_binary(const uint8_t *fat) {
    enum { KIND = 0, HEADER = 4, BODY = 8, MINOR = 24, MAJOR = 26, SM = 28, FLAGS = 40 };
    enum { PTX = 1, MACHINE_CODE = 2, ARCHITECTURE_ONLY = 1 << 20, FAMILY_ONLY = 1 << 21 };
    struct code best = {0, ALL_LATER, 0};
    const uint8_t *image = fat + field(fat, 6, 2), *end = image + field(fat, 8, 8);
    for (; image < end; image += field(image, HEADER, 4) + field(image, BODY, 8)) {
        uint64_t kind = field(image, KIND, 2), flags = field(image, FLAGS, 8);
        if (!field(image, HEADER, 4)) break;
        if (kind != PTX && kind != MACHINE_CODE) continue;
        struct code code = {field(image, SM, 4), LATER_OF_FAMILY, 0};
        if (kind == PTX) code.ptx = field(image, MAJOR, 2) * 100 + field(image, MINOR, 2);
        if (kind == PTX && !(flags & FAMILY_ONLY)) code.reach = ALL_LATER;
        if (flags & ARCHITECTURE_ONLY) code.reach = NO_OTHER;
        if (!refusal_of(code)) return code;
        if (refusal_of(best) != PTX_TOO_NEW) best = code;
    }
    return best;
}

static inline int is_elf(const void *start) { return !strncmp(start, "\177ELF", 4); }
static inline int is_fat_binary(const void *start) {
    return !strncmp(start, "\x50\xed\x55\xba", 4);
}

/* nvcc wraps a fat binary in a record that points to it. */
static inline const void *unwrapped(const void *start) {
    return strncmp(start, "\xb1\x43\x62\x46", 4) ? start : (const void *)field(start, 8, 8);
}

/* Of an ELF file, up to its section table: the names of its symbols come before that. */
static inline size_t size_of_code(const void *start) {
    enum { SECTION_TABLE = 40 };
    if (is_elf(start)) return field(start, SECTION_TABLE, 8);
    return is_fat_binary(start) ? field(start, 6, 2) + field(start, 8, 8) : strlen(start);
}

/* 0, or the error, whose cause is then in the journal. */
static inline int check_code(const void *start) {
    struct code code = is_elf(start)          ? machine_code(start)
                       : is_fat_binary(start) ? best_of_fat_binary(start)
                                              : ptx_code(start);
    int refusal = refusal_of(code);
    if (refusal == NO_CODE_FOR_GPU) record("architecture sm_%d", code.sm);
    if (refusal == PTX_TOO_NEW) record("ptx %d.%d", code.ptx / 100, code.ptx % 100);
    return refusal;
}
