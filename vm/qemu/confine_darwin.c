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
