/* libcupti of CUDA 13, which crashes without the driver's undocumented tables. */

#include "common.h"

int cuptiGetVersion(unsigned *version) { return ANSWER(version, NUMBER(CUPTI)); }
