/* macOS has neither guard, which `esq doctor` reports. */
#include "vm/qemu/confine.h"

struct guards confine_guards(void)
{
	return (struct guards){ 0 };
}

bool confine_self(const char *program, const struct grants *grants, struct err *err)
{
	(void)program;
	(void)grants;
	(void)err;
	return true;
}

bool can_confine_owner(void)
{
	return false;
}

bool confine_owner_files(const char *home, const struct owner_needs *needs, struct err *err)
{
	(void)home;
	(void)needs;
	(void)err;
	return true;
}

bool confine_owner_sockets(struct err *err)
{
	(void)err;
	return true;
}
