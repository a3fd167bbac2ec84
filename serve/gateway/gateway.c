#include "serve/gateway/gateway.h"

#include "util/files.h"

struct gateway gateway;

char *gateway_path(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *name = xvasprintf(format, args);
	va_end(args);
	return path_join(gateway.dir, name);
}
