#ifndef ESQ_AGENT_FREE_SPACE_H
#define ESQ_AGENT_FREE_SPACE_H

#include "mux/mux.h"
#include "mux/record.h"

/* Answers RECORD_OPEN_FREE_SPACE, and closes the stream. A task would cost an idle guest more. */
void free_space_tell(struct mux *mux, struct mux_stream *stream, const struct record *service);

#endif
