#include "util/lazy.h"

/* macOS links the libraries as usual. */
bool lazy_load(enum lazy_library library, struct err *err)
{
	(void)library;
	(void)err;
	return true;
}
