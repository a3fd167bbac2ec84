#include "agent/free_space.h"

#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include "agent/identity.h"
#include "mux/protocol.h"

void free_space_tell(struct mux *mux, struct mux_stream *stream, const struct record *service)
{
	size_t start = record_begin(&stream->unsent, RECORD_FREE_SPACE);
	uint64_t now = record_number(service, TAG_TIME_NS);
	struct sysinfo system;
	struct statfs disk;

	if (now)
		identity_check_clock(now);
	if (sysinfo(&system) == 0)
		record_add_number(&stream->unsent, TAG_FREE_MEMORY,
				  (uint64_t)system.freeram * system.mem_unit);
	if (statfs("/", &disk) == 0)
		record_add_number(&stream->unsent, TAG_FREE_DISK,
				  (uint64_t)disk.f_bfree * disk.f_bsize);
	record_end(&stream->unsent, start);
	mux_close(mux, stream);
}
