/* The names that a stand-in exports. jaxbake writes them to exports.inc, as CALL(name, since).
 * A call that the stand-in's own file does not define is recorded, does nothing, and succeeds. */

#include "common.h"

/* By this name any code can tell a stand-in from the real library. It holds the soname. */
const char jaxbake_simulated[] =
#include "soname.inc"
    ;

static int called(const char *name) {
    record("call %s", name);
    return 0;
}

#define CALL(name, since) \
    __attribute__((weak)) int name(void) { return called(#name); }
#include "exports.inc"
#undef CALL

#define CALL(name, since) {#name, name, since},
const struct export exports[] = {
#include "exports.inc"
    {NULL, NULL, 0},
};
