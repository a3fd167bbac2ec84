/*
 * One thread carries requests up and one carries replies down. Neither ever touches a mount: the
 * host's orders, which do, go to a thread for each lane.
 */
#include "agent/fuse/relay.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>

#include "agent/cow/overlays.h"
#include "agent/cow/watch.h"
#include "agent/cpus.h"
#include "agent/fatal.h"
#include "agent/fuse/events.h"
#include "agent/fuse/hub.h"
#include "agent/fuse/locks.h"
#include "agent/fuse/mailbox.h"
#include "agent/fuse/orders.h"
#include "agent/port.h"
#include "agent/threads.h"
#include "mux/cow.h"
#include "mux/protocol.h"
#include "util/buf.h"

#define HINT_BACKLOG_MAX (16 * MIB)

struct lane {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
	struct buf orders;
	atomic_uint thread_id;
};

static struct lane lanes[FILES_LANES];
static int port, device;
static struct files_mailbox *mailbox;
static struct buf offer;
static atomic_bool unserved, used;

/* Whoever holds the gate may write to the port or use the mailbox. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static bool parked;
static uint64_t resumed_after; /* the last token before the latest FILES_RESUME */

static void write_port(const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(port, (const char *)data + done, len - done);

		/* The driver allocates for each write, which can fail for a while. */
		if (written < 0)
			usleep(1000);
		else
			done += (size_t)written;
	}
}

static void enter_gate(void)
{
	pthread_mutex_lock(&gate);
	while (parked)
		pthread_cond_wait(&resumed, &gate);
}

/* park_token is that of the FILES_PARK which the message acknowledges, or 0. */
static void send_up(const void *message, size_t len, uint64_t park_token)
{
	enter_gate();
	write_port(message, len);
	parked = park_token > resumed_after;
	pthread_mutex_unlock(&gate);
}

static void send_request(const void *message, size_t len)
{
	send_up(message, len, 0);
}

static struct files_ack ack_for(const struct files_order *order, size_t failure_len)
{
	return (struct files_ack){
		.len = (uint32_t)(sizeof(struct files_ack) + failure_len),
		.opcode = FILES_ACK,
		.token = order->token,
		.lane = FILES_LANE_OF(order->type),
		.version = FILES_VERSION,
	};
}

static void acknowledge(const struct files_order *order, const char *failure)
{
	AUTO(buf_release) struct buf message = { 0 };
	size_t len = strnlen(failure, FILES_FAILURE_MAX);
	struct files_ack ack = ack_for(order, len);

	buf_add(&message, &ack, sizeof(ack));
	buf_add(&message, failure, len);
	send_up(message.data, message.len, order->type == FILES_PARK ? order->token : 0);
}

static void enqueue(enum files_lane index, const char *message, size_t len)
{
	struct lane *lane = &lanes[index];

	pthread_mutex_lock(&lane->mutex);
	if (index != FILES_LANE_HINT || lane->orders.len < HINT_BACKLOG_MAX)
		buf_add(&lane->orders, message, len);
	pthread_mutex_unlock(&lane->mutex);
	pthread_cond_signal(&lane->filled);
}

static void carry_out(const struct files_order *order, const char *message)
{
	AUTO(strlist_release) struct strlist texts = { 0 };

	for (size_t at = sizeof(*order); at < order->len; at += strlen(message + at) + 1)
		strlist_add(&texts, message + at);

	AUTO(free) char *failure = device < 0 && order->type == FILES_MOUNT
					   ? xstrdup("the image's kernel has no FUSE")
					   : order_carry_out(order, &texts);

	if (order->token && FILES_LANE_OF(order->type) == FILES_LANE_CACHE)
		locks_note_dropped(order->token);
	if (order->token)
		acknowledge(order, failure ? failure : "");
}

static struct buf take_orders(struct lane *lane)
{
	pthread_mutex_lock(&lane->mutex);
	while (!lane->orders.len)
		pthread_cond_wait(&lane->filled, &lane->mutex);

	struct buf orders = lane->orders;

	lane->orders = (struct buf){ 0 };
	pthread_mutex_unlock(&lane->mutex);
	return orders;
}

static void *run_lane(void *context)
{
	struct lane *lane = context;

	lane->thread_id = (unsigned)gettid();
	come_first();

	/* Listing ahead is all requests, which cost least on the CPU that carries them. */
	if (lane == &lanes[FILES_LANE_HINT])
		move_to_last_cpu();
	for (;;) {
		AUTO(buf_release) struct buf orders = take_orders(lane);
		struct files_order order;

		for (; orders.len; buf_consume(&orders, order.len)) {
			memcpy(&order, orders.data, sizeof(order));

			/* An event must follow the drops before it, but no command need wait for
			 * it. */
			if (order.type == FILES_RAISE_EVENT && lane != &lanes[FILES_LANE_HINT])
				enqueue(FILES_LANE_HINT, orders.data, order.len);
			else if (order.type == FILES_MAKE_OFFER)
				send_up(offer.data, offer.len, 0);
			else
				carry_out(&order, orders.data);
		}
		if (lane == &lanes[FILES_LANE_CACHE])
			overlays_after_drops();
		if (lane == &lanes[FILES_LANE_HINT])
			events_rest();
	}
	return NULL;
}

/* These come only while the port is parked, when nobody keeps the gate for long. */
static void take_port_order(const struct files_order *order)
{
	struct files_ack ack = ack_for(order, 0);

	pthread_mutex_lock(&gate);
	if (order->type == FILES_NEW_HOST)
		mailbox->flags.open = false;
	if (order->type == FILES_RESUME) {
		parked = false;
		resumed_after = order->value;
		pthread_cond_broadcast(&resumed);
	}
	if (order->token)
		write_port(&ack, sizeof(ack));
	pthread_mutex_unlock(&gate);
}

static void take_message(const struct fuse_out_header *header, const char *message)
{
	struct files_order order;

	if (header->unique == FILES_LOCK_UNIQUE) {
		locks_take_reply(header, message);
		return;
	}
	if (header->unique) {
		/* A refusal ends the request with an error, or says that nobody waits for it. */
		(void)!write(device, message, header->len);
		return;
	}
	memcpy(&order, message, sizeof(order));
	if (FILES_LANE_OF(order.type) == FILES_LANE_PORT)
		take_port_order(&order);
	else
		enqueue(FILES_LANE_OF(order.type), message, order.len);
}

static void become_carrier(void)
{
	come_first();

	/* Programs then stay on the others. Sharing a CPU costs an emulator its caches. */
	move_to_last_cpu();

	/* Short of memory, this thread must not wait for pages that only it can write back. */
	prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
}

/* Returns how many bytes were whole messages. */
static size_t take_messages(const char *buffer, size_t len)
{
	struct fuse_out_header header;
	size_t done = 0;

	for (; len - done >= sizeof(header); done += header.len) {
		memcpy(&header, buffer + done, sizeof(header));
		if (header.len < sizeof(header) || header.len > FILES_MESSAGE_MAX) {
			errno = EPROTO;
			fatal("cannot understand the host's file server");
		}
		if (len - done < header.len)
			break;
		take_message(&header, buffer + done);
	}
	return done;
}

static void *carry_replies(void *unused)
{
	char *buffer = xmalloc(FILES_MESSAGE_MAX + PORT_READ_MAX);

	become_carrier();
	for (size_t len = 0;;) {
		ssize_t got = read(port, buffer + len, PORT_READ_MAX);

		if (got <= 0) {
			usleep(10000);
			continue;
		}
		len += (size_t)got;

		size_t done = take_messages(buffer, len);

		len -= done;
		if (done)
			memmove(buffer, buffer + done, len);
	}
	return unused;
}

/* The kernel asks for security.capability before a file's first write, and ls asks for ACLs. */
static bool is_for_foreign_xattr(const struct fuse_in_header *request)
{
	const char *key = (const char *)(request + 1) + sizeof(struct fuse_getxattr_in);

	return request->opcode == FUSE_GETXATTR &&
	       strncmp(key, FILES_XATTR_PREFIX, strlen(FILES_XATTR_PREFIX)) != 0;
}

/* The kernel keeps sending these, though the answer is always the same. */
static bool answer_here(const struct fuse_in_header *request)
{
	const struct fuse_read_in *listing = (const void *)(request + 1);
	const struct fuse_ioctl_in *ioctl = (const void *)(request + 1);
	struct fuse_out_header reply = { .len = sizeof(reply), .unique = request->unique };

	if (request->opcode == FUSE_IOCTL && ioctl->cmd != COW_ASK)
		reply.error = -ENOTTY;
	else if (is_for_foreign_xattr(request))
		reply.error = -EOPNOTSUPP;
	else if (request->opcode != FUSE_RELEASE &&
		 (request->opcode != FUSE_READDIRPLUS || listing->offset != FILES_LISTING_END))
		return false;
	(void)!write(device, &reply, sizeof(reply));
	return true;
}

/* A service that looks at every mount, as df does, finds the hub empty. */
static bool answer_if_unserved(const struct fuse_in_header *request)
{
	struct {
		struct fuse_out_header header;
		struct fuse_statfs_out sizes;
	} reply = { { sizeof(reply), 0, request->unique } };

	if (!unserved)
		return false;
	if (request->opcode != FUSE_STATFS)
		reply.header =
			(struct fuse_out_header){ sizeof(reply.header), -ENOENT, request->unique };
	(void)!write(device, &reply, reply.header.len);
	return true;
}

void relay_set_unserved(bool value)
{
	unserved = value;
}

static void ring_bell(void)
{
	const struct files_ack bell = { .len = sizeof(bell), .opcode = FILES_ACK };

	write_port(&bell, sizeof(bell));
}

static size_t bytes_moved(const struct fuse_in_header *request)
{
	const struct fuse_read_in *read = (const void *)(request + 1);

	return request->opcode == FUSE_READ ? read->size : request->len;
}

static void pass_on(const struct fuse_in_header *request)
{
	const struct fuse_out_header *reply = (const void *)mailbox->reply;

	/* That of hub_await_requests must not overtake what went by the port. */
	bool keeps_place = request->opcode == FUSE_STATFS && request->nodeid == FUSE_ROOT_ID;

	used = true;
	enter_gate();

	bool by_mailbox = !keeps_place && mailbox_is_quicker(mailbox, bytes_moved(request));

	if (by_mailbox)
		mailbox_ask(mailbox, ring_bell);
	else
		write_port(request, request->len);
	pthread_mutex_unlock(&gate);
	if (by_mailbox && reply->len)
		(void)!write(device, reply, reply->len);
}

static void *carry_requests(void *unused)
{
	struct fuse_in_header *request = (void *)mailbox->request;

	become_carrier();
	for (;;) {
		/* The program that was just answered can then ask again before this sleeps. */
		give_way();

		ssize_t len = read(device, request, FILES_MESSAGE_MAX);

		/* The guest's root can abort the connection. */
		if (len < 0 && errno == ENODEV)
			return unused;
		if (len <= 0 || answer_here(request) || events_take_request(request) ||
		    locks_take_request(request) || answer_if_unserved(request))
			continue;
		for (size_t i = 0; i < FILES_LANES; i++)
			if (request->pid && request->pid == lanes[i].thread_id)
				request->pid = FILES_RELAY_PID;
		pass_on(request);
	}
}

static void start_thread(void *(*run)(void *context), void *context)
{
	if (!try_thread(run, context, SMALL_STACK))
		fatal("cannot start the relay");
}

void relay_start(void)
{
	port = port_open(PORT_FILES, 0);
	device = hub_connect();
	mailbox = mailbox_new(&offer);
	locks_init(device, send_request);
	orders_warm_up();
	for (size_t i = 0; i < FILES_LANES; i++) {
		pthread_mutex_init(&lanes[i].mutex, NULL);
		pthread_cond_init(&lanes[i].filled, NULL);
		if (i != FILES_LANE_PORT)
			start_thread(run_lane, &lanes[i]);
	}
	start_thread(carry_replies, NULL);
	if (device >= 0)
		start_thread(carry_requests, NULL);
}

static void *tell_when_written(void *context)
{
	AUTO(free) int *pipe_end = context;

	watch_catch_up();
	hub_await_requests();
	if (locks_any_held())
		locks_release_closed();
	(void)!write(*pipe_end, "", 1);
	close(*pipe_end);
	return NULL;
}

int relay_watch_writes(void)
{
	int ends[2];

	if (!used || (!locks_any_held() && !hub_count_requests() && !watch_has_news()) ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return -1;

	int *pipe_end = xmalloc(sizeof(*pipe_end));

	*pipe_end = ends[1];
	if (!try_thread(tell_when_written, pipe_end, SMALL_STACK)) {
		free(pipe_end);
		close(ends[1]);
		close_fd(&ends[0]);
	}
	return ends[0];
}
