#include "agent/fuse/locks.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/fuse/holder.h"
#include "agent/fuse/hub.h"
#include "agent/threads.h"
#include "util/buf.h"
#include "util/clock.h"

#define LOCK_WAITERS_MAX 1024
#define DEADLOCK_STEPS_MAX 10

/* Between two looks at holders and at the host's locks. It doubles while no request comes. */
#define SHORTEST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 160

struct call {
	uint64_t unique, node;
	uint32_t opcode;
	struct files_lock lock;
	uint64_t blocker; /* while it waits: an owner, or 0 for the host */
	bool may_succeed; /* while it waits: something was let go since it last asked */
};

struct held {
	struct held *next;
	uint64_t node, owner;
	uint32_t kind;
	struct holder holder;
};

static int device;
static void (*send_to_host)(const void *message, size_t len);

/* What the relay's other threads bring. Nobody waits with this mutex held. */
static struct {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	struct buf calls;
	bool answered;
	int error;
	struct files_lock_reply reply;
	uint64_t dropped;
} inbox = { .mutex = PTHREAD_MUTEX_INITIALIZER };

/* Guards the rest, and the one request that may be under way. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct held *holders;
static atomic_uint holder_count;
static struct call waiters[LOCK_WAITERS_MAX];
static size_t waiter_count;

static void answer(const struct call *call, int error, const struct files_lock *found)
{
	struct {
		struct fuse_out_header header;
		struct fuse_file_lock lock;
	} reply = { { sizeof(reply.header), -error, call->unique } };

	if (found) {
		reply.header.len = sizeof(reply);
		reply.lock = (struct fuse_file_lock){ found->start, found->end, found->type,
						      found->pid };
	}
	(void)!write(device, &reply, reply.header.len);
}

static int ask_host(uint32_t opcode, uint64_t node, const struct files_lock *lock,
		    struct files_lock_reply *reply)
{
	const struct {
		struct fuse_in_header header;
		struct files_lock lock;
	} request = { { sizeof(request), opcode, FILES_LOCK_UNIQUE, node }, *lock };

	send_to_host(&request, sizeof(request));
	pthread_mutex_lock(&inbox.mutex);
	while (!inbox.answered || inbox.dropped < inbox.reply.token)
		pthread_cond_wait(&inbox.changed, &inbox.mutex);

	int error = inbox.error;

	*reply = inbox.reply;
	inbox.answered = false;
	pthread_mutex_unlock(&inbox.mutex);
	return error;
}

static void stir_waiters(uint64_t node)
{
	for (size_t i = 0; i < waiter_count; i++)
		waiters[i].may_succeed |= waiters[i].node == node;
}

static void forget(struct held **at)
{
	struct held *held = *at;

	*at = held->next;
	holder_release(&held->holder);
	free(held);
	holder_count--;
}

static bool release_if_closed(struct held **at)
{
	const struct held *held = *at;
	const struct files_lock all = {
		.owner = held->owner,
		.end = FILES_LOCK_END,
		.type = FILES_LOCK_NONE,
		.kind = held->kind,
	};

	if (holder_is_there(&held->holder))
		return false;

	/* With no descriptor left, this is the way to have changed pages written back. */
	hub_drop_content(held->node, 0);
	hub_await_requests();
	ask_host(FUSE_SETLK, held->node, &all, &(struct files_lock_reply){ 0 });
	stir_waiters(held->node);
	forget(at);
	return true;
}

/* Of one node, or of all for 0. Returns whether there were any. */
static bool release_closed(uint64_t node)
{
	unsigned before = holder_count;

	for (struct held **at = &holders; *at;)
		if ((node && (*at)->node != node) || !release_if_closed(at))
			at = &(*at)->next;
	return holder_count < before;
}

/* Points to NULL if the owner holds nothing. */
static struct held **find_held(const struct call *call)
{
	struct held **at = &holders;

	while (*at && ((*at)->node != call->node || (*at)->owner != call->lock.owner ||
		       (*at)->kind != call->lock.kind))
		at = &(*at)->next;
	return at;
}

static void keep_track(const struct call *call, bool holds_any)
{
	struct held **at = find_held(call);

	if (*at && !holds_any) {
		forget(at);
	} else if (!*at && holds_any) {
		*at = xmalloc(sizeof(**at));
		**at = (struct held){ NULL, call->node, call->lock.owner, call->lock.kind,
				      holder_find(&call->lock) };
		holder_count++;
	}
}

static bool would_deadlock(const struct call *call)
{
	uint64_t owner = call->blocker;

	for (int step = 0; step < DEADLOCK_STEPS_MAX && owner; step++) {
		const struct call *next = waiters;

		while (next < waiters + waiter_count && next->lock.owner != owner)
			next++;
		owner = next < waiters + waiter_count && !next->may_succeed ? next->blocker : 0;
		if (owner == call->lock.owner)
			return holder_is_process(&call->lock);
	}
	return false;
}

/* Answers the call and returns true, unless it has to wait. */
static bool attempt(struct call *call)
{
	bool tests = call->opcode == FUSE_GETLK;
	struct held **own = find_held(call);
	struct files_lock_reply reply;
	int error;

	/* An owner's number is an address, which the next open file or process may get. */
	bool held_any = *own && !release_if_closed(own);
	bool may_let_go =
		held_any && !tests &&
		(call->lock.type != FILES_LOCK_WRITE || call->lock.kind == FILES_LOCK_FLOCK);

	if (!held_any && call->lock.type == FILES_LOCK_NONE) {
		answer(call, 0, NULL);
		return true;
	}
	if (may_let_go) {
		holder_write_back(&call->lock);
		hub_await_requests();
		stir_waiters(call->node);
	}
	do
		error = ask_host(tests ? FUSE_GETLK : FUSE_SETLK, call->node, &call->lock, &reply);
	while (!error && reply.blocker.owner && release_closed(call->node));
	if (error) {
		/* An unmount has let go of everything. */
		answer(call, error == ESTALE && call->lock.type == FILES_LOCK_NONE ? 0 : error,
		       NULL);
		return true;
	}
	if (!tests)
		keep_track(call, reply.holds_any);
	call->blocker = reply.blocker.owner;
	call->may_succeed = false;
	if (tests || reply.blocker.type == FILES_LOCK_NONE)
		answer(call, 0, tests ? &reply.blocker : NULL);
	else if (call->opcode == FUSE_SETLK)
		answer(call, EAGAIN, NULL);
	else if (would_deadlock(call))
		answer(call, EDEADLK, NULL);
	else
		return false;
	return true;
}

static void remove_waiter(size_t index)
{
	memmove(&waiters[index], &waiters[index + 1], (--waiter_count - index) * sizeof(*waiters));
}

static void serve_call(struct call *call)
{
	if (call->opcode == FUSE_INTERRUPT) {
		for (size_t i = 0; i < waiter_count; i++) {
			if (waiters[i].unique == call->unique) {
				answer(call, EINTR, NULL);
				remove_waiter(i);
			}
		}
	} else if (!attempt(call)) {
		if (waiter_count < LOCK_WAITERS_MAX)
			waiters[waiter_count++] = *call;
		else
			answer(call, ENOLCK, NULL);
	}
}

/* A crowd that waits for one lock then costs one request. */
static bool shares_fate(const struct call *call, const struct call *refused)
{
	const struct files_lock *one = &call->lock, *other = &refused->lock;

	return call->node == refused->node && one->kind == other->kind &&
	       one->type == other->type && one->start == other->start && one->end == other->end &&
	       one->owner != refused->blocker;
}

/* The longest waiting come first. */
static void retry_waiters(bool those_of_the_host)
{
	const struct call *refused = NULL;

	for (size_t i = 0; i < waiter_count;) {
		struct call *call = &waiters[i];
		bool is_due = call->may_succeed || (those_of_the_host && !call->blocker);

		if (is_due && refused && shares_fate(call, refused)) {
			call->blocker = refused->blocker;
			call->may_succeed = false;
		} else if (is_due && attempt(call)) {
			remove_waiter(i);
			refused = NULL;
			continue;
		} else if (is_due) {
			refused = call;
		}
		i++;
	}
}

static struct buf await_calls(int64_t deadline)
{
	const struct timespec until = { deadline / 1000, deadline % 1000 * NS_PER_MS };
	struct buf calls = { 0 };

	pthread_mutex_lock(&inbox.mutex);
	while (!inbox.calls.len && now_ms() < deadline) {
		if (deadline == NO_DEADLINE)
			pthread_cond_wait(&inbox.changed, &inbox.mutex);
		else
			pthread_cond_timedwait(&inbox.changed, &inbox.mutex, &until);
	}
	buf_swap(&calls, &inbox.calls);
	pthread_mutex_unlock(&inbox.mutex);
	return calls;
}

static void *serve_calls(void *unused)
{
	for (int64_t look_at = NO_DEADLINE, pause = SHORTEST_PAUSE_MS;;) {
		AUTO(buf_release) struct buf calls = await_calls(look_at);
		bool looks = now_ms() >= look_at;

		pause = calls.len ? SHORTEST_PAUSE_MS : MIN(2 * pause, LONGEST_PAUSE_MS);
		pthread_mutex_lock(&turn);
		for (struct call call; calls.len; buf_consume(&calls, sizeof(call))) {
			memcpy(&call, calls.data, sizeof(call));
			serve_call(&call);
		}

		int64_t began = now_ms();

		if (looks)
			release_closed(0);
		retry_waiters(looks);

		/* However many there are, looking takes a small part of the time. */
		if (looks)
			look_at = now_ms() + MAX(pause, 4 * (now_ms() - began));
		else
			look_at = MIN(look_at,
				      now_ms() + pause + holder_count + (int64_t)waiter_count);
		if (!holder_count && !waiter_count)
			look_at = NO_DEADLINE;
		pthread_mutex_unlock(&turn);
	}
	return unused;
}

void locks_init(int fuse_device, void (*send_up)(const void *message, size_t len))
{
	pthread_condattr_t attributes;

	device = fuse_device;
	send_to_host = send_up;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&inbox.changed, &attributes);
}

static void leave_inbox(void)
{
	pthread_mutex_unlock(&inbox.mutex);
	pthread_cond_broadcast(&inbox.changed);
}

static struct files_lock lock_of(const struct fuse_in_header *request)
{
	const struct fuse_lk_in *in = (const void *)(request + 1);

	return (struct files_lock){
		.owner = in->owner,
		.start = in->lk.start,
		.end = in->lk.end,
		.type = in->lk.type,
		.kind = in->lk_flags & FUSE_LK_FLOCK ? FILES_LOCK_FLOCK : FILES_LOCK_RANGE,
		.pid = in->lk.pid,
		.thread = request->pid,
	};
}

bool locks_take_request(const struct fuse_in_header *request)
{
	static bool started;
	struct call call = { request->unique, request->nodeid, request->opcode };

	if (call.opcode == FUSE_INTERRUPT) {
		/* Any other request ends soon by itself. */
		call.unique = ((const struct fuse_interrupt_in *)(request + 1))->unique;
	} else if (call.opcode >= FUSE_GETLK && call.opcode <= FUSE_SETLKW) {
		call.lock = lock_of(request);
		started = started || try_thread(serve_calls, NULL, SMALL_STACK);
		if (!started)
			answer(&call, ENOLCK, NULL);
	} else {
		return false;
	}
	if (started) {
		pthread_mutex_lock(&inbox.mutex);
		buf_add(&inbox.calls, &call, sizeof(call));
		leave_inbox();
	}
	return true;
}

void locks_take_reply(const struct fuse_out_header *header, const char *message)
{
	pthread_mutex_lock(&inbox.mutex);
	inbox.answered = true;
	inbox.error = -header->error;
	inbox.reply = (struct files_lock_reply){ 0 };
	memcpy(&inbox.reply, message + sizeof(*header),
	       MIN(sizeof(inbox.reply), header->len - sizeof(*header)));
	leave_inbox();
}

void locks_note_dropped(uint64_t token)
{
	pthread_mutex_lock(&inbox.mutex);
	inbox.dropped = token;

	bool awaited = inbox.answered;

	pthread_mutex_unlock(&inbox.mutex);
	if (awaited)
		pthread_cond_broadcast(&inbox.changed);
}

bool locks_any_held(void)
{
	return holder_count;
}

void locks_release_closed(void)
{
	pthread_mutex_lock(&turn);
	release_closed(0);
	retry_waiters(false);
	pthread_mutex_unlock(&turn);
}
