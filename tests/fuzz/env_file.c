/* The text of an --env-file, as the user's and as one that a guest can write. */
#include "tests/fuzz/fuzz.h"

#include "tests/unit/env_file_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool is_taken = check_env_file(data, size, false);

	assert(!check_env_file(data, size, true) || is_taken);
	return 0;
}
