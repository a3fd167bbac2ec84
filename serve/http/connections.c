#include "serve/http/connections.h"

#include <sys/resource.h>

#include "util/clock.h"
#include "util/os.h"
#include "util/thread.h"

/*
 * Half as many again may wait or be on their way out. Each has up to three descriptors with TLS,
 * and a busy one has two or three more for its work.
 */
#define DESCRIPTORS_PER_BUSY 8
#define SWEEP_MS 500

struct connection {
	struct connections *all;
	struct connection *next;
	int socket;
	enum {
		WAITING,
		BUSY,
		VISITING, /* busy for someone with no key or token */
		CUT,
		STATES
	} state;
	int64_t deadline; /* while it waits */
};

struct connections {
	struct monitor monitor;
	pthread_t sweeper;
	bool stopping;
	struct connection *list;
	unsigned counts[STATES];
	unsigned busy_limit;
};

static void set_state(struct connection *connection, int state)
{
	connection->all->counts[connection->state]--;
	connection->all->counts[state]++;
	connection->state = state;
}

static bool is_busy(const struct connection *connection)
{
	return connection->state == BUSY || connection->state == VISITING;
}

static void cut(struct connection *connection)
{
	os_cut_socket(connection->socket);
	set_state(connection, CUT);
}

static void *sweep(void *context)
{
	struct connections *all = context;

	monitor_enter(&all->monitor);
	while (!all->stopping) {
		int64_t now = now_ms();

		for (struct connection *each = all->list; each; each = each->next)
			if (each->state == WAITING && each->deadline <= now)
				cut(each);
		monitor_wait(&all->monitor, all->list ? now + SWEEP_MS : NO_DEADLINE);
	}
	monitor_leave(&all->monitor);
	return NULL;
}

static unsigned raise_descriptor_limit(rlim_t wanted)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, wanted));
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		getrlimit(RLIMIT_NOFILE, &limit);
	return (unsigned)MIN(limit.rlim_cur, wanted);
}

struct connections *connections_new(struct err *err)
{
	struct connections *all = xcalloc(1, sizeof(*all));

	all->busy_limit = raise_descriptor_limit((rlim_t)BUSY_LIMIT * DESCRIPTORS_PER_BUSY) /
			  DESCRIPTORS_PER_BUSY;
	monitor_init(&all->monitor);
	if (thread_create(&all->sweeper, sweep, all, err))
		return all;
	monitor_destroy(&all->monitor);
	free(all);
	return NULL;
}

void connections_free(struct connections *all)
{
	if (!all)
		return;
	monitor_enter(&all->monitor);
	all->stopping = true;
	monitor_notify(&all->monitor);
	monitor_leave(&all->monitor);
	pthread_join(all->sweeper, NULL);
	monitor_destroy(&all->monitor);
	free(all);
}

unsigned connections_most(const struct connections *all)
{
	return 2 * all->busy_limit;
}

static unsigned count_busy(const struct connections *all)
{
	return all->counts[BUSY] + all->counts[VISITING];
}

static void make_room(struct connections *all)
{
	struct connection *due = NULL;

	if (all->counts[WAITING] + count_busy(all) < all->busy_limit + all->busy_limit / 2)
		return;
	for (struct connection *each = all->list; each; each = each->next)
		if (each->state == WAITING && (!due || each->deadline <= due->deadline))
			due = each;
	if (due)
		cut(due);
}

struct connection *connection_add(struct connections *all, int socket)
{
	struct connection *connection = xmalloc(sizeof(*connection));

	monitor_enter(&all->monitor);
	make_room(all);
	if (!all->list)
		monitor_notify(&all->monitor);
	*connection = (struct connection){ all, all->list, socket, WAITING,
					   now_ms() + STRANGER_SECONDS * INT64_C(1000) };
	all->list = connection;
	all->counts[WAITING]++;
	monitor_leave(&all->monitor);
	return connection;
}

void connection_remove(struct connection *connection)
{
	struct connections *all = connection->all;
	struct connection **place = &all->list;

	monitor_enter(&all->monitor);
	while (*place != connection)
		place = &(*place)->next;
	*place = connection->next;
	all->counts[connection->state]--;
	monitor_leave(&all->monitor);
	free(connection);
}

bool connection_begin(struct connection *connection, bool is_visitor, struct err *err)
{
	if (!connection)
		return true;

	struct connections *all = connection->all;

	monitor_enter(&all->monitor);
	bool too_many_visit = is_visitor && all->counts[VISITING] >= all->busy_limit / 2;

	if (connection->state == WAITING && !too_many_visit && count_busy(all) < all->busy_limit)
		set_state(connection, is_visitor ? VISITING : BUSY);

	bool begins = is_busy(connection);

	monitor_leave(&all->monitor);
	if (begins)
		return true;
	if (too_many_visit)
		err_set(err, ERR_BUSY, "%u requests with no token are under way already",
			all->busy_limit / 2);
	else
		err_set(err, ERR_BUSY, "%u requests are under way already", all->busy_limit);
	return err_hint(err, "try again when one has ended%s",
			all->busy_limit < BUSY_LIMIT
				? ", or start the server with a higher hard limit on open files"
				: "");
}

void connection_end(struct connection *connection)
{
	if (!connection)
		return;
	monitor_enter(&connection->all->monitor);
	if (is_busy(connection)) {
		set_state(connection, WAITING);
		connection->deadline = now_ms() + IDLE_SECONDS * INT64_C(1000);
	}
	monitor_leave(&connection->all->monitor);
}
