#include "vm/qemu/confine.h"

#include <fcntl.h>

#include "util/text.h"

bool confine_is_refused(void)
{
	const char *value = getenv("ESQ_CONFINE");

	return value && streq(value, "off");
}

bool confine_is_script(const char *program)
{
	AUTO(close) int fd = open(program, O_RDONLY | O_CLOEXEC);
	char start[2];

	return fd >= 0 && read(fd, start, sizeof(start)) == sizeof(start) &&
	       memcmp(start, "#!", sizeof(start)) == 0;
}
