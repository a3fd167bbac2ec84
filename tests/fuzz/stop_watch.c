/* Whatever a QEMU that was taken over sends, the watch stays small and gives only text. */
#include "tests/fuzz/fuzz.h"

#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu/stop_watch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int ends[2];

	if (!os_socketpair(ends))
		abort();
	set_nonblocking(ends[0]);

	AUTO(close) int qemu = ends[1];
	struct stop_watch watch = { ends[0] };

	write_all(qemu, data, MIN(size, 4 * KIB));

	AUTO(free) char *why = stop_watch_read(&watch);

	assert(watch.in.len <= size && (!why || *why));
	stop_watch_release(&watch);
	return 0;
}
