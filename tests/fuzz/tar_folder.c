/* No archive of `esq cp -` changes anything outside its folder. arena_unpack reads the input. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/copy_arena.h"

static void unpack(const char *data, size_t size)
{
	fs_free(arena_new());
	arena_unpack((const uint8_t *)data, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(unpack, data, size);
}
