#include "serve/mcp/mcp.h"

#include <poll.h>

#include <stdatomic.h>

#include "serve/mcp/protocol.h"
#include "serve/mcp/reach.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "util/thread.h"

#define MAX_CALLS 256
#define READ_SIZE (64 * KIB)

/* The replies to a batch go out together. The output lock guards it. */
struct batch {
	cJSON *replies;
	size_t awaited; /* its messages that are not done, and their reader */
};

/* Only the thread of mcp_run starts and clears one. */
struct call {
	struct mcp *mcp; /* NULL for a free slot */
	struct mcp_message request;
	struct batch *batch; /* NULL if it came alone */
	pthread_t thread;
	int ends[2]; /* closing the first cancels the call */
	atomic_bool cancelled, done;
};

struct mcp {
	const struct client *client;
	int input, output;
	pthread_mutex_t output_lock;
	struct mcp_session session;
	struct buf line; /* at most one byte over the limit */
	struct call calls[MAX_CALLS];
};

struct mcp *mcp_new(const struct client *client, bool has_display, const cJSON *reach, int input,
		    int output)
{
	struct mcp *mcp = xcalloc(1, sizeof(*mcp));

	mcp->client = client;
	mcp->session.has_display = has_display;
	mcp->session.reach = reach;
	mcp->input = input;
	mcp->output = output;
	pthread_mutex_init(&mcp->output_lock, NULL);
	return mcp;
}

/* A failure needs no handling: a client that has gone has closed our input too. */
static void write_message(struct mcp *mcp, const cJSON *message)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, message);
	buf_add_byte(&text, '\n');
	write_all(mcp->output, text.data, text.len);
}

/* Takes the reply, which is NULL for none. The last one that a batch awaits frees it. */
static void answer(struct mcp *mcp, struct batch *batch, cJSON *reply)
{
	pthread_mutex_lock(&mcp->output_lock);
	if (batch && reply)
		json_add(batch->replies, NULL, take_ptr(&reply));
	if (batch && !--batch->awaited) {
		if (batch->replies->child)
			reply = take_ptr(&batch->replies);
		cJSON_Delete(batch->replies);
		free(batch);
	}
	if (reply)
		write_message(mcp, reply);
	pthread_mutex_unlock(&mcp->output_lock);
	cJSON_Delete(reply);
}

static void *run_call(void *context)
{
	struct call *call = context;
	const struct mcp_message *request = &call->request;
	cJSON *result =
		tool_run(request->tool, call->mcp->client, request->arguments, call->ends[1]);
	AUTO(cJSON_Delete) cJSON *response = mcp_response(request, result);

	/* First, so that a client that has its answer finds the slot free. */
	call->done = true;
	answer(call->mcp, call->batch, call->cancelled ? NULL : take_ptr(&response));
	return NULL;
}

static void clear_call(struct call *call)
{
	if (!call->mcp)
		return;
	pthread_join(call->thread, NULL);
	mcp_message_release(&call->request);
	close_fd(&call->ends[0]);
	close_fd(&call->ends[1]);
	call->mcp = NULL;
}

static bool start_call(struct mcp *mcp, struct mcp_message *request, struct batch *batch,
		       struct err *err)
{
	struct call *call = mcp->calls;

	while (call->mcp && !call->done)
		if (++call == mcp->calls + MAX_CALLS) {
			err_set(err, ERR_BUSY, "%d calls are running already", MAX_CALLS);
			return err_hint(err, "try again once one has ended");
		}
	clear_call(call);
	if (!os_socketpair(call->ends))
		return err_sys(err, errno, "cannot start the call");
	call->mcp = mcp;
	call->request = *request;
	call->batch = batch;
	call->cancelled = call->done = false;
	*request = (struct mcp_message){ 0 };
	if (thread_create(&call->thread, run_call, call, err))
		return true;
	*request = call->request;
	close_fd(&call->ends[0]);
	close_fd(&call->ends[1]);
	call->mcp = NULL;
	return false;
}

static void cancel_calls(struct mcp *mcp, const cJSON *id)
{
	for (struct call *call = mcp->calls; call < mcp->calls + MAX_CALLS; call++) {
		if (call->mcp && (!id || cJSON_Compare(id, call->request.id, true))) {
			call->cancelled = true;
			close_fd(&call->ends[0]);
		}
	}
}

static void take_message(struct mcp *mcp, struct mcp_message *message, struct batch *batch)
{
	struct err err = { 0 };

	if (message->tool && start_call(mcp, message, batch, &err))
		return;
	if (message->tool)
		message->reply = mcp_response(message, tool_failure(&err));
	if (message->cancelled_id)
		cancel_calls(mcp, message->cancelled_id);
	if (message->reply || batch)
		answer(mcp, batch, take_ptr(&message->reply));
}

static void take_batch(struct mcp *mcp, struct mcp_message *messages)
{
	struct batch *batch = xmalloc(sizeof(*batch));

	*batch = (struct batch){ cJSON_CreateArray(),
				 (size_t)cJSON_GetArraySize(messages->json) + 1 };
	while (messages->json->child) {
		AUTO(mcp_message_release) struct mcp_message message =
			mcp_take_from_batch(messages, &mcp->session);

		take_message(mcp, &message, batch);
	}
	answer(mcp, batch, NULL);
}

static void take_line(struct mcp *mcp)
{
	AUTO(mcp_message_release) struct mcp_message message =
		mcp_read_message(buf_str(&mcp->line), mcp->line.len, &mcp->session);

	buf_release(&mcp->line);
	if (message.is_batch)
		take_batch(mcp, &message);
	else
		take_message(mcp, &message, NULL);
}

static void take_input(struct mcp *mcp, const char *data, size_t len)
{
	for (const char *end = data + len; data < end;) {
		const char *newline = memchr(data, '\n', (size_t)(end - data));
		size_t piece = (size_t)((newline ? newline : end) - data);

		buf_add(&mcp->line, data, MIN(piece, MCP_MAX_MESSAGE + 1 - mcp->line.len));
		if (!newline)
			return;
		take_line(mcp);
		data = newline + 1;
	}
}

void mcp_run(struct mcp *mcp, int stop_fd)
{
	AUTO(free) char *data = xmalloc(READ_SIZE);

	for (;;) {
		struct pollfd fds[] = { { mcp->input, POLLIN }, { stop_fd, POLLIN } };

		if (os_poll(fds, ARRAY_SIZE(fds), -1) <= 0)
			continue;

		/* The calls fail with the reason why the sandbox ended, which the client needs. */
		if (fds[1].revents)
			return;

		ssize_t got = read(mcp->input, data, READ_SIZE);

		if (got > 0)
			take_input(mcp, data, (size_t)got);
		else if (got == 0 || (errno != EINTR && errno != EAGAIN))
			break;
	}
	take_line(mcp);
	cancel_calls(mcp, NULL);
}

void mcp_free(struct mcp *mcp)
{
	for (size_t i = 0; i < MAX_CALLS; i++)
		clear_call(&mcp->calls[i]);
	buf_release(&mcp->line);
	pthread_mutex_destroy(&mcp->output_lock);
	free(mcp);
}

void mcp_serve(const struct client *client, int input, int output)
{
	AUTO(cJSON_Delete) cJSON *reach = reach_of_client(client, &(struct err){ 0 });
	AUTO(mcp_free) struct mcp *mcp =
		mcp_new(client, client_has_display(client), reach, input, output);

	mcp_run(mcp, -1);
}
