#include "vm/guest/link.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "mux/protocol.h"
#include "mux/record.h"
#include "mux/tunnel.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/thread.h"

#define MAX_STREAMS_PER_OPEN 3

/* Only a guest that provokes replies and never reads them gets the queue this far. */
#define MAX_QUEUED (64 * MIB)

/* The guest forgets a connection a moment before the host does. */
#define MAX_ACCEPTED (2 * MAX_GUEST_CONNECTIONS)

/* What a guest's connection may come to take, with some left over for the rest of the owner. */
#define DESCRIPTORS_PER_ACCEPTED 8
#define THREADS_PER_ACCEPTED 4

/* Streams that the guest takes no more from, and whose user is likely to have gone. */
#define MAX_STRANDED 256

struct channel {
	struct channel *next;
	struct tunnel tunnel;
	bool accepted;
	int user_socket; /* what link_open gave, only to find the channel by; else -1 */
};

struct link {
	int port;
	int wake[2];
	struct link_events events;
	pthread_t thread;
	_Atomic int64_t clock; /* how far link_now is behind; while parked, minus its value */

	struct monitor monitor; /* guards the rest */
	struct mux mux;
	struct channel *channels;
	size_t accepted_count;
	bool greeted;
	struct guest_facts facts;
	unsigned parks_unanswered;
	bool stopping;
	const char *lost; /* why, or NULL */
};

static void add_channel(struct link *link, struct mux_stream *stream, int socket, int user_socket,
			bool accepted)
{
	struct channel *channel = xmalloc(sizeof(*channel));

	set_nonblocking(socket);
	*channel = (struct channel){ link->channels, .accepted = accepted,
				     .user_socket = user_socket };
	channel->tunnel = tunnel_new(stream, socket);
	link->channels = channel;
	link->accepted_count += accepted;
}

static void close_channel(struct link *link, struct channel **place)
{
	struct channel *channel = *place;

	*place = channel->next;
	link->accepted_count -= channel->accepted;
	tunnel_close(&channel->tunnel, &link->mux);
	free(channel);
}

static size_t part_of_limit(int resource, rlim_t divisor)
{
	struct rlimit limit = { RLIM_INFINITY };

	getrlimit(resource, &limit);
	return (size_t)MIN(limit.rlim_cur / divisor, MAX_ACCEPTED);
}

/* Under low limits a guest gets fewer, so that its owner can still be told to stop it. */
static bool has_room(const struct link *link)
{
	return link->accepted_count < part_of_limit(RLIMIT_NOFILE, DESCRIPTORS_PER_ACCEPTED) &&
	       link->accepted_count < part_of_limit(RLIMIT_NPROC, THREADS_PER_ACCEPTED);
}

static bool accept_stream(struct link *link, uint32_t id, const struct record *service)
{
	struct mux_stream *stream = mux_accept(&link->mux, id);
	int ends[2];

	if (!stream)
		return false;
	if (service->type != RECORD_OPEN_ACCEPTED || !link->events.accepted || !has_room(link) ||
	    !os_socketpair(ends)) {
		/* Flushed at once, so that a flood of these leaves no long list behind. */
		mux_close(&link->mux, stream);
		mux_flush(&link->mux);
		return true;
	}
	add_channel(link, stream, ends[0], -1, true);
	link->events.accepted((uint16_t)record_number(service, TAG_PORT), ends[1],
			      link->events.context);
	return true;
}

static bool handle_control(const struct frame *frame, void *context)
{
	struct link *link = context;
	struct record record;

	monitor_notify(&link->monitor);
	if (frame->type == FRAME_PARK && link->parks_unanswered) {
		link->parks_unanswered--;
		return true;
	}
	if (record_parse(frame->data, frame->size, RECORD_MAX_TO_HOST, &record) != PARSE_OK)
		return false;
	if (frame->type == FRAME_OPEN)
		return accept_stream(link, frame->stream, &record);
	if (frame->type != FRAME_HELLO || link->greeted || !record_number(&record, TAG_VERSION))
		return false;
	link->facts.has_bash = record_number(&record, TAG_HAS_BASH);
	link->facts.own_init = record_number(&record, TAG_OWN_INIT);
	link->facts.direct_error = (int)MIN(record_number(&record, TAG_ERRNO), 4095);
	link->greeted = true;
	return true;
}

/* Its socket is not read, so its end would never be met. */
static bool is_stranded(const struct link *link, const struct channel *channel)
{
	const struct tunnel *tunnel = &channel->tunnel;

	return !tunnel->writing && !channel->accepted && !link->mux.parked &&
	       (!mux_room(&link->mux, tunnel->stream) || mux_congested(&link->mux));
}

/* The newest channel comes first. */
static void run_channels(struct link *link, const struct pollset *set)
{
	size_t stranded = 0;

	for (struct channel **place = &link->channels; *place;) {
		struct tunnel *tunnel = &(*place)->tunnel;

		tunnel_run(tunnel, &link->mux, set);

		/* What is left of a request that can get no answer might wait for ever. */
		if (!tunnel->writing)
			buf_release(&tunnel->stream->unsent);
		if (tunnel_finished(tunnel) ||
		    (is_stranded(link, *place) && ++stranded > MAX_STRANDED))
			close_channel(link, place);
		else
			place = &(*place)->next;
	}
}

/* One round of the event loop. Returns why the guest is lost, or NULL. */
static const char *carry(struct link *link, struct pollset *set)
{
	struct mux *mux = &link->mux;
	char wakeups[64];

	set->count = 0;

	size_t port_slot = pollset_add(set, link->port, POLLIN | (mux_flush(mux) ? POLLOUT : 0));
	size_t wake_slot = pollset_add(set, link->wake[0], POLLIN);

	for (struct channel *channel = link->channels; channel; channel = channel->next)
		tunnel_watch(&channel->tunnel, mux, set);
	monitor_leave(&link->monitor);

	int ready = os_poll(set->fds, set->count, -1);

	monitor_enter(&link->monitor);
	if (ready < 0)
		return NULL;
	while (pollset_events(set, wake_slot) && read(link->wake[0], wakeups, sizeof(wakeups)) > 0)
		;
	if ((pollset_events(set, port_slot) & ~POLLOUT) && !mux_read_port(mux, link->port))
		return "the VM has stopped";
	if (!mux_parse(mux, handle_control, link) || mux->out.len > MAX_QUEUED)
		return "the guest's agent broke the protocol";
	run_channels(link, set);
	return mux_write_port(mux, link->port) ? NULL : "the VM has stopped";
}

static void *run_link(void *context)
{
	struct link *link = context;
	struct pollset set = { 0 };

	monitor_enter(&link->monitor);
	while (!link->stopping && !link->lost)
		link->lost = carry(link, &set);
	if (!link->stopping && link->events.lost)
		link->events.lost(link->events.context);
	while (link->channels)
		close_channel(link, &link->channels);
	monitor_notify(&link->monitor);
	monitor_leave(&link->monitor);
	free(set.fds);
	return NULL;
}

static void destroy(struct link *link)
{
	mux_release(&link->mux);
	monitor_destroy(&link->monitor);
	close(link->port);
	close(link->wake[0]);
	close(link->wake[1]);
	free(link);
}

struct link *link_start(int port, const struct link_events *events, struct err *err)
{
	struct link *link = xcalloc(1, sizeof(*link));

	if (!os_pipe(link->wake)) {
		err_sys(err, errno, "cannot connect to the guest");
		close(port);
		free(link);
		return NULL;
	}
	link->port = port;
	if (events)
		link->events = *events;
	set_nonblocking(port);
	set_nonblocking(link->wake[0]);
	set_nonblocking(link->wake[1]);
	mux_init(&link->mux, MUX_HOST);
	monitor_init(&link->monitor);
	if (thread_create(&link->thread, run_link, link, err))
		return link;
	destroy(link);
	return NULL;
}

/* Call inside the monitor. Writing here spares the message a switch of threads. */
static void send_now(struct link *link)
{
	mux_write_port(&link->mux, link->port);
	while (write(link->wake[1], "", 1) < 0 && errno == EINTR)
		;
}

void link_free(struct link *link)
{
	if (!link)
		return;
	monitor_enter(&link->monitor);
	link->stopping = true;
	send_now(link);
	monitor_leave(&link->monitor);
	pthread_join(link->thread, NULL);
	destroy(link);
}

int link_leave_port(struct link *link)
{
	int port = fcntl(link->port, F_DUPFD_CLOEXEC, 0);

	link_free(link);
	return port;
}

void link_cut(struct link *link)
{
	os_cut_socket(link->port);
}

static bool check_inside(const struct link *link, struct err *err)
{
	return !link->lost || err_set(err, ERR_GUEST_LOST, "%s", link->lost);
}

bool link_check(struct link *link, struct err *err)
{
	monitor_enter(&link->monitor);
	bool alive = check_inside(link, err);
	monitor_leave(&link->monitor);
	return alive;
}

static bool wait_for_guest(struct link *link, int64_t deadline, struct err *err)
{
	return check_inside(link, err) && (monitor_wait(&link->monitor, deadline) ||
					   err_set(err, ERR_TIMEOUT, "the guest does not answer"));
}

bool link_hello(struct link *link, const struct greeting *greeting, int64_t deadline,
		struct guest_facts *facts, struct err *err)
{
	AUTO(buf_release) struct buf hello = { 0 };
	size_t start = record_begin(&hello, RECORD_HELLO);
	uint8_t entropy[32];

	randombytes_buf(entropy, sizeof(entropy));
	record_add_number(&hello, TAG_VERSION, PROTOCOL_VERSION);
	record_add(&hello, TAG_ENTROPY, entropy, sizeof(entropy));
	record_add_number(&hello, TAG_TIME_NS, (uint64_t)clock_ns(CLOCK_REALTIME));
	record_add_string(&hello, TAG_HOST_NAME, greeting->host_name);
	record_add_number(&hello, TAG_LEAVE_DISK, greeting->leave_disk);
	record_add_number(&hello, TAG_OWN_INIT, greeting->own_init);
	record_add_number(&hello, TAG_NO_FILE_SERVER, greeting->no_file_server);
	record_add_number(&hello, TAG_KEPT_DISK, greeting->kept_disk);
	record_add_number(&hello, TAG_DIRECT, greeting->direct);
	record_end(&hello, start);

	monitor_enter(&link->monitor);
	frame_add(&link->mux.out, FRAME_HELLO, 0, hello.data, hello.len);
	send_now(link);
	while (!link->greeted && wait_for_guest(link, deadline, err))
		;

	bool greeted = link->greeted;

	*facts = link->facts;
	monitor_leave(&link->monitor);
	return greeted;
}

static bool make_socket_pairs(int *ours, int *theirs, size_t count, struct err *err)
{
	for (size_t made = 0; made < count; made++) {
		int ends[2];

		if (!os_socketpair(ends)) {
			err_sys(err, errno, "cannot open a stream to the guest");
			while (made--) {
				close_fd(&ours[made]);
				close_fd(&theirs[made]);
			}
			return false;
		}
		ours[made] = ends[0];
		theirs[made] = ends[1];
		set_nonblocking(ends[1]);
	}
	return true;
}

bool link_open(struct link *link, const struct buf *service, const struct buf *request,
	       int *sockets, size_t count, struct err *err)
{
	struct mux_stream *streams[MAX_STREAMS_PER_OPEN];
	int ours[MAX_STREAMS_PER_OPEN];

	monitor_enter(&link->monitor);

	bool opened = check_inside(link, err) && make_socket_pairs(ours, sockets, count, err);

	if (opened) {
		mux_open(&link->mux, service, streams, count);
		if (request)
			mux_write(streams[0], request->data, request->len);
		for (size_t i = 0; i < count; i++)
			add_channel(link, streams[i], ours[i], sockets[i], false);
		send_now(link);
	}
	monitor_leave(&link->monitor);
	return opened;
}

/* Of the channels that have had this descriptor, only the newest can still have a user. */
void link_stop_reading(struct link *link, int socket)
{
	monitor_enter(&link->monitor);

	struct channel *channel = link->channels;

	while (channel && channel->user_socket != socket)
		channel = channel->next;
	if (channel && channel->tunnel.writing) {
		tunnel_end_writing(&channel->tunnel, &link->mux);
		send_now(link);
	}
	monitor_leave(&link->monitor);
}

int64_t link_now(const struct link *link)
{
	int64_t clock = link->clock;

	return clock < 0 ? -clock : now_ms() - clock;
}

bool link_park(struct link *link, int64_t deadline, struct err *err)
{
	monitor_enter(&link->monitor);
	link->clock = -link_now(link);
	link->parks_unanswered++;
	mux_park(&link->mux);
	send_now(link);
	while (link->parks_unanswered && wait_for_guest(link, deadline, err))
		;

	bool parked = !link->parks_unanswered;

	monitor_leave(&link->monitor);
	if (!parked)
		link_resume(link);
	return parked;
}

void link_resume(struct link *link)
{
	monitor_enter(&link->monitor);
	link->clock = now_ms() - link_now(link);
	link->mux.parked = false;
	frame_add(&link->mux.out, FRAME_RESUME, 0, NULL, 0);
	send_now(link);
	monitor_leave(&link->monitor);
}
