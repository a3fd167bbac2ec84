/* The records with which the agent answers on a stream. */
#ifndef ESQ_AGENT_REPLY_H
#define ESQ_AGENT_REPLY_H

#include "mux/mux.h"
#include "mux/protocol.h"
#include "mux/record.h"

static inline void reply(struct mux_stream *stream, enum record_type type)
{
	record_end(&stream->unsent, record_begin(&stream->unsent, type));
}

static inline void reply_started(struct mux_stream *stream, int pid, uint64_t flags)
{
	size_t start = record_begin(&stream->unsent, RECORD_STARTED);

	record_add_number(&stream->unsent, TAG_PID, (uint64_t)pid);
	record_add_number(&stream->unsent, TAG_FLAGS, flags);
	record_end(&stream->unsent, start);
}

static inline void reply_failed(struct mux_stream *stream, int stage, int error)
{
	size_t start = record_begin(&stream->unsent, RECORD_FAILED);

	record_add_number(&stream->unsent, TAG_STAGE, (uint64_t)stage);
	record_add_number(&stream->unsent, TAG_ERRNO, (uint64_t)error);
	record_end(&stream->unsent, start);
}

#endif
