/* What a fuzz target needs. */
#ifndef ESQ_TESTS_FUZZ_H
#define ESQ_TESTS_FUZZ_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
