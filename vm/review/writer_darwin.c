#include "vm/review/writer.h"

/* macOS could tell only by a search of every process, for each file. */
bool has_writer(int dir, const char *name)
{
	(void)dir;
	(void)name;
	return false;
}
