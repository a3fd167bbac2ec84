/* Any checkpoint is migrated or left alone, and then is refused or gives QEMU plain arguments. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/old_checkpoint.h"

/* The input is the record if it starts with a brace, and otherwise the file server's state. */
static void migrate(const char *data, size_t size)
{
	AUTO(buf_release) struct buf record = { 0 };
	AUTO(buf_release) struct buf mounts = { 0 };
	AUTO(strlist_release) struct strlist args = { 0 };

	buf_add_str(&mounts, "esq-mounts\n\1");
	buf_add(size && *data == '{' ? &record : &mounts, data, size);
	if (!record.len)
		buf_add_str(&record, old_record);
	migrate_and_load(&record, &mounts, new_hardware(false), &args);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(migrate, data, size);
}
