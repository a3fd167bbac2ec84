/* Any bytes as the modules.dep of a sound initrd, and as a further archive behind that. */
#include "tests/fuzz/fuzz.h"

#include "tests/unit/initrd_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_release) struct buf initrd = { 0 };
	struct err err;

	make_initrd(&initrd, (const char *)data, size);

	bool passed = check_any_initrd(&initrd, NULL, &err);

	assert(passed);
	buf_add(&initrd, data, size);
	check_any_initrd(&initrd, NULL, &err);
	return 0;
}
