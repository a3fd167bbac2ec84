/* macOS lets only a debugger into another process, so checkpoints there are whole migrations. */
#include "vm/qemu/guest_memory.h"

static bool refuse(struct err *err)
{
	return err_set(err, ERR_FAILED, "this system gives no access to QEMU's memory");
}

bool guest_memory_find(struct guest_memory *memory, pid_t qemu, int file, size_t pages,
		       struct err *err)
{
	(void)memory, (void)qemu, (void)file, (void)pages;
	return refuse(err);
}

bool guest_memory_mark_written(const struct guest_memory *memory, bool *marks, struct err *err)
{
	(void)memory, (void)marks;
	return refuse(err);
}

bool guest_memory_read(void *context, size_t page, size_t count, char *out, struct err *err)
{
	(void)context, (void)page, (void)count, (void)out;
	return refuse(err);
}

bool guest_memory_write(const struct guest_memory *memory, size_t page, size_t count,
			const char *data, struct err *err)
{
	(void)memory, (void)page, (void)count, (void)data;
	return refuse(err);
}

bool guest_memory_copy(const struct guest_memory *memory, enum guest_copy way, const size_t *pages,
		       size_t at, void *data, size_t len)
{
	(void)memory, (void)way, (void)pages, (void)at, (void)data, (void)len;
	return false;
}

uint64_t guest_memory_private_bytes(pid_t qemu)
{
	(void)qemu;
	return 0;
}
