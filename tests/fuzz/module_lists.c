/* Any bytes as each of depmod's lists. */
#include "tests/fuzz/fuzz.h"

/* NOLINTNEXTLINE(bugprone-suspicious-include): the agent is in no library */
#include "agent/module_lists.c"

static void check_device(const char *name, unsigned major_number, unsigned minor_number)
{
	(void)major_number;
	(void)minor_number;
	assert(*name && !strpbrk(name, " \n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(strlist_release) struct strlist found = { 0 };
	FILE *list = size ? fmemopen((void *)data, size, "r") : NULL;

	if (!list)
		return 0;
	module_lists_add_files(list, "tun", &found);
	rewind(list);
	module_lists_add_aliased(list, "tun", &found);
	rewind(list);
	module_lists_each_device(list, check_device);
	fclose(list);
	for (size_t i = 0; i < found.count; i++)
		assert(memmem(data, size, found.items[i], strlen(found.items[i])));
	return 0;
}
