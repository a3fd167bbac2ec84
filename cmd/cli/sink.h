/* Writes to stdout or stderr without waiting for a slow reader, and without changing its flags. */
#ifndef ESQ_CMD_CLI_SINK_H
#define ESQ_CMD_CLI_SINK_H

#include "util/buf.h"

struct sink {
	int fd;
	enum {
		SINK_PLAIN,
		SINK_SOCKET,
		SINK_OWN_PIPE,
		SINK_SHARED_PIPE
	} kind;
	struct buf pending;
	int error; /* once set, everything is dropped */
};

void sink_open(struct sink *sink, int fd);
void sink_close(struct sink *sink);

/* What does not fit now stays in pending. Call sink_flush when fd has room. */
void sink_write(struct sink *sink, const char *data, size_t len);
void sink_flush(struct sink *sink);

#endif
