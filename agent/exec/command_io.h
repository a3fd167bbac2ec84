/* Carries a command's input and output between its pipes, or its terminal, and their streams. */
#ifndef ESQ_AGENT_EXEC_COMMAND_IO_H
#define ESQ_AGENT_EXEC_COMMAND_IO_H

#include "agent/exec/pipe_end.h"
#include "mux/mux.h"
#include "mux/pollset.h"

/* One direction of a stream, which it only borrows. */
struct flow {
	struct mux_stream *stream;
	struct pipe_end *end; /* NULL once the flow is over */
	size_t slot;
	uint64_t taken; /* bytes of input so far */
	bool awaited, widened, draining;
};

/* Each takes a descriptor or -1. */
void input_open(struct flow *input, struct mux *mux, int fd);
void output_open(struct flow *output, int fd);

/* Call the first before each poll and the second after it. */
void input_watch(struct flow *input, struct pollset *set);
void input_run(struct flow *input, struct mux *mux, const struct pollset *set);
void output_watch(struct flow *output, const struct mux *mux, struct pollset *set);
void output_run(struct flow *output, struct mux *mux, const struct pollset *set);

/*
 * From the next run on, takes what has been written whatever the credit, and then ends the flow.
 * What a program writes to a pipe after that is dropped.
 */
void output_drain(struct flow *output, bool is_pipe);

void flow_close(struct flow *flow);

#endif
