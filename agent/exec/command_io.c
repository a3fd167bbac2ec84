#include "agent/exec/command_io.h"

#include <fcntl.h>

/* A large pipe spares a flood of data most switches between the command and us. */
#define BUSY_FLOW (256 * KIB)
#define WIDE_PIPE (512 * KIB)

#define SMALL_READ (16 * KIB)

/* What is taken from a writer that goes on after the command, unless its pipe holds more. */
#define LEFTOVER MIB

void flow_close(struct flow *flow)
{
	pipe_end_free(take_ptr(&flow->end));
}

static void start_call(struct flow *flow, int events, void (*call)(void *end))
{
	flow->awaited = true;
	pipe_end_call(flow->end, events, call);
}

/* True once for each call. */
static bool take_call(struct flow *flow)
{
	if (!flow->awaited || flow->end->busy)
		return false;
	flow->awaited = false;
	return true;
}

void input_open(struct flow *input, struct mux *mux, int fd)
{
	input->end = pipe_end_new(fd);
	if (fd < 0)
		mux_stop(mux, input->stream);
}

void input_watch(struct flow *input, struct pollset *set)
{
	/* An idle pipe is watched too, for the hang-up of its reader. */
	input->slot = 0;
	if (input->end && !input->awaited)
		input->slot = pollset_add(
			set, input->end->fd,
			input->end->data.len || input->stream->received.len ? POLLOUT : 0);
}

static void widen(const struct pipe_end *end)
{
	if (fcntl(end->fd, F_GETPIPE_SZ) < (int)WIDE_PIPE)
		fcntl(end->fd, F_SETPIPE_SZ, WIDE_PIPE);
}

static void write_some(void *context)
{
	struct pipe_end *end = context;
	ssize_t count = write(end->fd, end->data.data, end->data.len);

	if (count > 0)
		buf_consume(&end->data, (size_t)count);
	else
		end->finished = !will_retry(count);
}

static void widen_and_write(void *context)
{
	widen(context);
	write_some(context);
}

static void start_write(struct flow *input, int events)
{
	bool widens = !input->widened && input->taken >= BUSY_FLOW;

	input->widened |= widens;
	start_call(input, events, widens ? widen_and_write : write_some);
}

void input_run(struct flow *input, struct mux *mux, const struct pollset *set)
{
	struct mux_stream *stream = input->stream;
	struct pipe_end *end = input->end;
	int events = pollset_events(set, input->slot);
	bool broken = events & (POLLERR | POLLHUP);

	if (!end)
		return;
	if (!input->awaited && !broken) {
		bool fresh = !end->data.len && stream->received.len;

		if (fresh) {
			input->taken += stream->received.len;
			mux_take(mux, stream, &end->data);
		}
		if (fresh || (events & POLLOUT))
			start_write(input, events);
	}
	if (input->awaited && !take_call(input))
		return;
	if (broken || end->finished ||
	    (stream->peer_ended && !stream->received.len && !end->data.len)) {
		flow_close(input);
		mux_stop(mux, stream);
	}
}

void output_open(struct flow *output, int fd)
{
	output->end = pipe_end_new(fd);
	if (fd < 0)
		mux_end(output->stream);
}

void output_watch(struct flow *output, const struct mux *mux, struct pollset *set)
{
	output->slot = 0;
	if (output->end && !output->awaited && mux_room(mux, output->stream) && !mux_congested(mux))
		output->slot = pollset_add(set, output->end->fd, POLLIN);
}

static void read_some(void *context)
{
	struct pipe_end *end = context;
	ssize_t count = read(end->fd, buf_reserve(&end->data, end->limit), end->limit);

	if (count > 0)
		buf_commit(&end->data, (size_t)count);
	else
		end->finished = !will_retry(count);
}

static void widen_and_read(void *context)
{
	widen(context);
	read_some(context);
}

static void read_rest(void *context)
{
	struct pipe_end *end = context;
	int capacity = fcntl(end->fd, F_GETPIPE_SZ);
	size_t most = (size_t)MAX(capacity, (int)LEFTOVER);

	end->limit = SMALL_READ;
	while (!end->finished && pipe_end_events(end) && end->data.len < FRAME_HEADER_SIZE + most) {
		size_t before = end->data.len;

		read_some(end);
		if (end->data.len == before)
			break;
	}
	end->finished = true;
}

static void start_read(struct flow *output, int events, void (*call)(void *end))
{
	buf_reserve(&output->end->data, FRAME_HEADER_SIZE);
	buf_commit(&output->end->data, FRAME_HEADER_SIZE);
	start_call(output, events, call);
}

/* Whether the pipe goes on. */
static bool pass_on(struct flow *output, struct mux *mux)
{
	struct pipe_end *end = output->end;

	mux_write_frame(mux, output->stream, &end->data);
	return !end->finished;
}

/* Whether the pipe goes on. */
static bool ask_for_more(struct flow *output, struct mux *mux, int events)
{
	struct mux_stream *stream = output->stream;

	if (output->draining)
		events = pipe_end_events(output->end);

	/* A hang-up alone is read too: a poll takes no lock, so it can miss the last bytes. */
	if (!events)
		return !output->draining;
	if (output->draining) {
		start_read(output, events, read_rest);
	} else if (mux_room(mux, stream)) {
		bool widens = !output->widened && stream->written >= BUSY_FLOW;

		output->widened |= widens;
		output->end->limit = MIN(mux_room(mux, stream), MAX(stream->written, SMALL_READ));
		start_read(output, events, widens ? widen_and_read : read_some);
	}
	return !take_call(output) || pass_on(output, mux);
}

void output_run(struct flow *output, struct mux *mux, const struct pollset *set)
{
	if (!output->end)
		return;
	if (output->stream->peer_stopped)
		output->end->lingers = false;
	if (output->stream->peer_stopped || (take_call(output) && !pass_on(output, mux)) ||
	    (!output->awaited && !ask_for_more(output, mux, pollset_events(set, output->slot)))) {
		flow_close(output);
		mux_end(output->stream);
	}
}

void output_drain(struct flow *output, bool is_pipe)
{
	output->draining = true;
	if (output->end)
		output->end->lingers = is_pipe;
}
