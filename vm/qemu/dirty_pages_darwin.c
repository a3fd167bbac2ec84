#include "vm/qemu/dirty_pages.h"

static bool refuse(struct err *err)
{
	return err_set(err, ERR_FAILED, "this system does not tell which pages QEMU writes");
}

struct dirty_pages *dirty_pages_watch(const struct guest_memory *memory, struct err *err)
{
	(void)memory;
	refuse(err);
	return NULL;
}

bool dirty_pages_update(struct dirty_pages *dirty, struct err *err)
{
	(void)dirty;
	return refuse(err);
}

bool dirty_pages_settle(struct dirty_pages *dirty, struct err *err)
{
	(void)dirty;
	return refuse(err);
}

void dirty_pages_restart(struct dirty_pages *dirty, enum moment moment)
{
	(void)dirty, (void)moment;
}

void dirty_pages_mark(const struct dirty_pages *dirty, enum moment moment, bool *marks)
{
	(void)dirty, (void)moment, (void)marks;
}

void dirty_pages_unmark(const struct dirty_pages *dirty, enum moment moment, bool *marks)
{
	(void)dirty, (void)moment, (void)marks;
}

bool dirty_pages_discard(struct dirty_pages *dirty, enum moment moment, bool *marks,
			 int64_t deadline, struct err *err)
{
	(void)dirty, (void)moment, (void)marks, (void)deadline;
	return refuse(err);
}

void dirty_pages_free(struct dirty_pages *dirty)
{
	(void)dirty;
}
